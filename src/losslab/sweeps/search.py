"""Which of a grid's trials are trained, and for how long. Every search leaves ordinary trials behind."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from losslab.errors import UserError
from losslab.records.groups import Setting
from losslab.records.ranking import rank

HALVING_BUDGET = 0.25

Train = Callable[[Sequence[Setting], int | None], None]  # trains them up to an epoch, or to the end


@dataclass(frozen=True)
class Contest:
    """The settings of one loss that can be compared, in the order of the plan."""

    settings: list[Setting]
    metric: str
    epochs: int
    swept: Mapping[Setting, Mapping[str, str]]  # each setting's overrides, in the order given
    tries: int = 0  # for the searches that make up settings, which they do by `propose`
    propose: Callable[[Setting, Sequence[str]], Setting] = lambda like, overrides: like
    space: Sequence[str] = ()

    def best(self, count: int = 1, until: int | None = None) -> "Contest":
        ranked = list(rank(self.settings, self.metric, until).scores) if self.settings else []
        return replace(self, settings=ranked[:count])


def _settings(field: Iterable[Contest]) -> list[Setting]:
    return [setting for contest in field for setting in contest.settings]


def grid(field: list[Contest], train: Train) -> list[Setting]:
    """Everything. Like the other searches, gives each contest's winner."""
    train(_settings(field), None)
    return _settings(contest.best() for contest in field)


def coordinate(field: list[Contest], train: Train) -> list[Setting]:
    """The paper's search: one key at a time, in order, with the others at their first or best value."""

    def line(contest: Contest, through: Setting, turn: int) -> Contest:
        swept = contest.swept
        keys = [key for key in swept[through] if len({swept[each].get(key) for each in contest.settings}) > 1]
        fixed = {key: swept[through][key] for key in keys if key not in keys[turn : turn + 1]}
        along = [one for one in contest.settings if all(swept[one].get(k, v) == v for k, v in fixed.items())]
        return replace(contest, settings=along)

    leaders = [contest.settings[0] for contest in field]
    for turn in range(max(1, *(len(contest.swept[one]) for contest in field for one in contest.settings))):
        lines = [line(contest, leader, turn) for contest, leader in zip(field, leaders, strict=True)]
        train(_settings(lines), None)
        leaders = [[*each.best().settings, leader][0] for each, leader in zip(lines, leaders, strict=True)]
    return _settings(contest.best() for contest in field)


@dataclass(frozen=True)
class Rungs:
    """After each of `epochs` but the last, one setting in `cut` goes on."""

    epochs: list[int]
    cut: int
    cost: int  # epochs trained in all

    @classmethod
    def fitting(cls, field: list[Contest]) -> "Rungs":
        """The mildest cut that stays within the budget, made as late as it can be."""
        lengths = {contest.epochs for contest in field}
        if len(lengths) > 1:
            raise UserError("sweep.search=halving needs one value of trainer.max_epochs.")
        full = lengths.pop()
        budget = HALVING_BUDGET * full * sum(len(setting.trials) for setting in _settings(field))
        sizes = [(len(each.settings), max(len(one.trials) for one in each.settings)) for each in field]
        for cut in range(3, max(3, *(settings for settings, _ in sizes)) + 1):
            for first in range(int(HALVING_BUDGET * full), 0, -1):
                epochs = [*(first * 2**rung for rung in range(math.ceil(math.log2(full / first)))), full]
                cost = sum(
                    math.ceil(settings / cut**rung) * seeds * (stop - start)
                    for settings, seeds in sizes
                    for rung, (start, stop) in enumerate(zip([0, *epochs], epochs, strict=False))
                )
                if cost <= budget:
                    return cls(epochs, cut, cost)
        raise UserError(
            f"sweep.search=halving cannot try {len(_settings(field))} settings of {full} epochs and finish "
            f"each loss's best within a quarter of the grid's epochs. Use sweep.search=grid."
        )


def halving(field: list[Contest], train: Train) -> list[Setting]:
    """Successive halving. Survivors keep the full run's schedule, so they end as the grid's own trials."""
    rungs = Rungs.fitting(field)
    for until in rungs.epochs[:-1]:
        train(_settings(contest for contest in field if len(contest.settings) > 1), until)
        field = [
            each.best(math.ceil(len(each.settings) / rungs.cut), until) if len(each.settings) > 1 else each
            for each in field
        ]
    return grid(field, train)
