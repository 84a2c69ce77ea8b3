"""Choosing the best epoch and each loss's best setting, on validation scores alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from losslab.records.groups import Group, Setting, group_trials
from losslab.records.trial import Epoch, Trial
from losslab.scoreboard import merit


@dataclass
class Ranking:
    """The settings that one loss tried, and how they rank."""

    loss: str
    settings: list[Setting]
    tried: int  # settings that finished, failed or were stopped on some seed
    seeds: list[int]  # the seeds on which the settings are ranked
    scores: dict[Setting, float]  # mean validation score on those seeds, the winner first

    @property
    def winner(self) -> Setting | None:
        return next(iter(self.scores), None)

    @property
    def spent(self) -> set[int]:
        """The seeds that had a say in the choice, and so flatter the winner on test data too."""
        if self.tried < 2:
            return set()
        return set(self.seeds).union(*(setting.seeds("stopped") for setting in self.settings))


def best_epoch(history: Sequence[Epoch], metric: str) -> Epoch:
    """Among equals the later epoch wins: a small validation set stops telling them apart early."""
    return max(history, key=lambda each: (merit(metric, each.val.get(metric)), each.epoch))


def _validation_score(trial: Trial, metric: str, until: int | None) -> float | None:
    if until is None:
        return trial.score("val", metric)
    reached = trial.epochs >= until or trial.status == "finished"
    return best_epoch(trial.history[:until], metric).val.get(metric) if reached else None


def rank(settings: Sequence[Setting], metric: str, until: int | None = None) -> Ranking:
    """Rank one loss's settings on the seeds that they all ran, so that further seeds of one change nothing.

    The field is the settings that ran the most widely run seed. One that failed or was stopped on a shared
    seed ranks below all that did not: its mean over the remaining seeds would hide that. A tie goes by the
    settings' values. With `until`, scores are read from that many epochs, however many more are done.
    """
    loss = settings[0].values["loss.name"]
    scores = {
        setting: {
            seed: score
            for seed, trial in setting.trials.items()
            if (score := _validation_score(trial, metric, until)) is not None
        }
        for setting in settings
    }
    ran = {setting: seeds for setting in settings if (seeds := setting.settled | scores[setting].keys())}
    scored = set().union(*scores.values())
    if not scored:
        return Ranking(loss, list(settings), len(ran), [], {})

    reach = Counter(seed for seeds in ran.values() for seed in seeds)
    anchor = min(scored, key=lambda seed: (-reach[seed], seed))
    field = [setting for setting, seeds in ran.items() if anchor in seeds]
    shared = sorted(set.intersection(*(ran[setting] for setting in field)))
    kept = {setting: [scores[setting][s] for s in shared if s in scores[setting]] for setting in field}
    means = {setting: fmean(values) for setting, values in kept.items() if values}
    order = sorted(means, key=lambda one: (-len(kept[one]), -merit(metric, means[one]), repr(one.values)))
    return Ranking(loss, list(settings), len(ran), shared, {setting: means[setting] for setting in order})


def rankings(group: Group, metric: str) -> list[Ranking]:
    return [rank(settings, metric) for settings in group.losses.values()]


def winning_trials(trials: Iterable[Trial]) -> list[Trial]:
    """The finished trials of each loss's best setting, in each group."""
    winners = [each.winner for group in group_trials(trials) for each in rankings(group, group.select)]
    return [trial for winner in winners if winner for trial in winner.finished]


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -merit(trial.select, trial.score("val", trial.select)))
