"""Searches that make up their next settings from the scores so far, `sweep.trials` for each loss.

The same scores give the same next settings, so a repeated command finds its trials and continues.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep

from losslab.errors import UserError
from losslab.records.groups import Setting
from losslab.records.ranking import rank
from losslab.records.standings import RATE
from losslab.scoreboard import merit
from losslab.sweeps.plan import rounded
from losslab.sweeps.search import Contest, Train, grid

STEP = 3.0  # between rates, unless the user gave several
REDRAWS = 50  # of a setting that was tried already, before the space counts as used up


def check(search: str, field: Sequence[Contest]) -> None:
    for contest in field:
        first = contest.settings[0]
        if len(contest.settings) > contest.tries:
            raise UserError(
                f"{first.choice} starts with {len(contest.settings)} settings, but "
                f"sweep.trials={contest.tries}. Raise it."
            )
        if search == "bracket" and RATE not in first.values:
            raise UserError(f"sweep.search=bracket needs {RATE}.")
    if search == "optuna" and not any(contest.space for contest in field):
        raise UserError(
            "sweep.search=optuna needs a range, such as 'optimizer.lr=tag(log,interval(1e-4,1e-1))'."
        )
    if search == "optuna" and not find_spec("optuna"):
        raise UserError("sweep.search=optuna needs the optuna extra. In the checkout: scripts/setup optuna")


def _rounds(
    field: list[Contest], train: Train, steps: Sequence[Callable[[], list[Setting]]]
) -> list[Setting]:
    """Each round trains what all the contests' steps have added, at once."""
    new = [setting for contest in field for setting in contest.settings]
    while new:
        train(new, None)
        new = [setting for step in steps for setting in step()]
    return grid(field, train)


def bracket(field: list[Contest], train: Train) -> list[Setting]:
    """Step the rate outward while the best one is at an edge. After that, halve the gaps beside it."""
    for contest in field:
        if len(contest.settings) == 1:
            first = contest.settings[0]
            for factor in (STEP, 1 / STEP)[: contest.tries - 1]:
                contest.settings.append(
                    contest.propose(first, [f"{RATE}={rounded(first.values[RATE] * factor)}"])
                )
    return _rounds(field, train, [partial(_next_rate, contest) for contest in field])


def _next_rate(contest: Contest) -> list[Setting]:
    if len(contest.settings) >= contest.tries:
        return []
    order = list(rank(contest.settings, contest.metric).scores)
    best = order[0] if order else min(contest.settings, key=lambda one: one.values[RATE])  # all diverged
    line = {
        one.values[RATE]: one for one in contest.settings if one.values | {RATE: 0} == best.values | {RATE: 0}
    }
    rates, rate = sorted(line), best.values[RATE]
    step = max(STEP, (rates[-1] / rates[0]) ** (1 / max(1, len(rates) - 1)))
    if rate == rates[-1] and order:
        new = rate * step
    elif rate == rates[0]:
        new = rate / step
    else:
        neighbours = [rates[rates.index(rate) + side] for side in (-1, 1)]
        places = {each: order.index(line[each]) if line[each] in order else len(order) for each in neighbours}
        new = math.sqrt(
            rate * min(neighbours, key=lambda each: (-round(abs(math.log(each / rate)), 1), places[each]))
        )
    if rounded(new) in line:
        return []
    contest.settings.append(contest.propose(best, [f"{RATE}={rounded(new)}"]))
    return contest.settings[-1:]


def optuna(field: list[Contest], train: Train) -> list[Setting]:
    return _rounds(field, train, [_Sampler(contest) for contest in field if contest.space])


class _Sampler:
    """Optuna's TPE, with one seed for every loss. Its batches do not depend on the number of workers."""

    def __init__(self, contest: Contest) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.contest, self.space = contest, {}
        for sweep in OverridesParser.create().parse_overrides(list(contest.space)):
            if isinstance(ends := sweep.value(), IntervalSweep):
                kind: Any = (
                    optuna.distributions.IntDistribution
                    if isinstance(ends.start, int)
                    else optuna.distributions.FloatDistribution
                )
                self.space[sweep.get_key_element()] = kind(ends.start, ends.end, log="log" in ends.tags)
            else:
                self.space[sweep.get_key_element()] = optuna.distributions.CategoricalDistribution(
                    list(sweep.sweep_string_iterator())
                )
        self.batch = max(1, contest.tries // 4)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(3, contest.tries // 3))
        self.study = optuna.create_study(sampler=sampler, direction="maximize")
        first = contest.swept[contest.settings[0]]
        self.study.enqueue_trial(
            {
                key: first[key] if hasattr(each, "choices") else type(each.low)(first[key])
                for key, each in self.space.items()
            }
        )
        self.asked = [(self.study.ask(self.space), contest.settings[0])]

    def __call__(self) -> list[Setting]:
        contest = self.contest
        scores = rank(contest.settings, contest.metric).scores
        worst = min((merit(contest.metric, score) for score in scores.values()), default=0)
        for asked, setting in self.asked:
            self.study.tell(asked, merit(contest.metric, scores[setting]) if setting in scores else worst - 1)
        self.asked, before = [], len(contest.settings)
        for _ in range(REDRAWS + self.batch):
            if len(contest.settings) >= min(contest.tries, before + self.batch):
                break
            asked = self.study.ask(self.space)
            values = {
                key: rounded(each) if isinstance(each, float) else each for key, each in asked.params.items()
            }
            setting = contest.propose(
                contest.settings[0], [f"{key}={value}" for key, value in values.items()]
            )
            self.asked.append((asked, setting))
            if setting not in contest.settings:
                contest.settings.append(setting)
        return contest.settings[before:]
