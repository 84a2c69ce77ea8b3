"""Choosing each loss's best setting, on validation scores alone."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from losslab.report.groups import Group, Setting
from losslab.scoreboard import merit


@dataclass
class Search:
    """The settings that one loss tried, and how they rank."""

    loss: str
    settings: list[Setting]
    tried: int  # settings that finished, failed or were stopped on some seed
    seeds: list[int]  # the seeds on which the settings are ranked
    ranking: dict[Setting, float]  # mean validation score on those seeds, the winner first

    @property
    def winner(self) -> Setting | None:
        return next(iter(self.ranking), None)

    @property
    def spent(self) -> set[int]:
        """The seeds that had a say in the choice, and so flatter the winner on test data too."""
        if self.tried < 2:
            return set()
        return set(self.seeds).union(*(setting.seeds("stopped") for setting in self.settings))


def search(loss: str, settings: list[Setting], metric: str) -> Search:
    """Rank the settings on the seeds that they all ran, so that further seeds of one change nothing.

    The field is the settings that ran the most widely run seed. One that failed or was stopped on a shared
    seed ranks below all that did not: its mean over the remaining seeds would hide that.
    """
    scores = {
        setting: {
            seed: score
            for seed, trial in setting.trials.items()
            if (score := trial.score("val", metric)) is not None
        }
        for setting in settings
    }
    ran = {setting: seeds for setting in settings if (seeds := setting.settled)}
    scored = set().union(*scores.values())
    if not scored:
        return Search(loss, settings, len(ran), [], {})

    reach = Counter(seed for seeds in ran.values() for seed in seeds)
    anchor = min(scored, key=lambda seed: (-reach[seed], seed))
    field = [setting for setting, seeds in ran.items() if anchor in seeds]
    shared = sorted(set.intersection(*(ran[setting] for setting in field)))
    kept = {setting: [scores[setting][s] for s in shared if s in scores[setting]] for setting in field}
    means = {setting: fmean(values) for setting, values in kept.items() if values}
    order = sorted(means, key=lambda setting: (-len(kept[setting]), -merit(metric, means[setting])))
    return Search(loss, settings, len(ran), shared, {setting: means[setting] for setting in order})


def searches(group: Group, metric: str) -> list[Search]:
    return [search(loss, settings, metric) for loss, settings in group.losses.items()]
