"""Choosing the best epoch and each choice's best setting, on validation scores alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean

from losslab.records.groups import Group, Setting, group_trials
from losslab.records.trial import Epoch, Trial
from losslab.scoreboard import OF_RANKINGS, merit

CLEARLY = 1.645  # standard errors


@dataclass
class Ranking:
    """The settings that one choice tried on one draw, and how they rank."""

    choice: str
    settings: list[Setting]
    tried: int  # settings that finished, failed or were stopped on some seed
    seeds: list[int]  # the seeds on which the settings are ranked
    scores: dict[Setting, float]  # mean validation score on those seeds, the winner first

    @property
    def winner(self) -> Setting | None:
        return next(iter(self.scores), None)

    @property
    def judged(self) -> Setting | None:
        """The winner; or, while that lacks the further seeds that another has, the best that has them."""
        enough = min(len(self.seeds) + 2, max((len(one.settled) for one in self.scores), default=0))
        return next((one for one in self.scores if len(one.settled) >= enough), None)

    @property
    def spent(self) -> set[int]:
        """The seeds that had a say in the choice, and so flatter the winner on test data too."""
        if self.tried < 2:
            return set()
        return set(self.seeds).union(*(setting.seeds("stopped") for setting in self.settings))


def best_epoch(history: Sequence[Epoch], metric: str) -> Epoch:
    """Among equals the later epoch wins: a small validation set stops telling them apart early."""
    return max(history, key=lambda each: (merit(metric, each.val.get(metric)), each.epoch))


def learnt(trials: Sequence[Trial]) -> bool:
    """Whether runs of one setting clearly beat guessing on validation data, and their untrained network."""
    scored = [trial for trial in trials if trial.val and trial.samples.get("val") and trial.class_counts]
    if not scored:
        return True
    first, counts = scored[0], scored[0].class_counts
    images = first.samples["val"] * len({trial.identity.get("data") for trial in scored})

    def mean(split: str, metric: str) -> float | None:
        values = [
            value for trial in scored if (value := (getattr(trial, split) or {}).get(metric)) is not None
        ]
        return fmean(values) if values else None

    before, after = mean("untrained", "f1"), mean("val", "f1") or 0
    if before is not None and after <= before + CLEARLY * sqrt(before * (1 - before) / images):
        return False
    if first.select in OF_RANKINGS and (mean("val", "auroc") or 0) > 0.5 + max(0.1, CLEARLY / sqrt(images)):
        return True  # it may rank a rare class well, and yet never answer it
    chance = sum(
        (count / sum(counts)) ** 2 for count in counts
    )  # guessing has a kappa of 0, with this spread:
    spread, kappa = sqrt(chance / (1 - chance) / images), mean("val", "kappa")
    return kappa is None or kappa > max(min(CLEARLY * spread, 0.3), min(0.05, 0.5 / len(counts)))


def _validation_score(trial: Trial, metric: str, until: int | None) -> float | None:
    if until is None:
        return trial.score("val", metric)
    reached = trial.epochs >= until or trial.status == "finished"
    return best_epoch(trial.history[:until], metric).val.get(metric) if reached else None


def rank(settings: Sequence[Setting], metric: str, until: int | None = None) -> Ranking:
    """Rank one choice's settings on the seeds that they all ran, so that further seeds of one change nothing.

    The field is the settings that ran the most widely run seed. One that failed or was stopped on a shared
    seed ranks below all that did not: its mean over the remaining seeds would hide that. One that did not
    learn ranks last. A tie goes by the settings' values.

    With `until`, scores are read from that many epochs, however many more are done.
    """
    choice = settings[0].choice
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
        return Ranking(choice, list(settings), len(ran), [], {})

    reach = Counter(seed for seeds in ran.values() for seed in seeds)
    anchor = min(scored, key=lambda seed: (-reach[seed], seed))
    field = [setting for setting, seeds in ran.items() if anchor in seeds]
    shared = sorted(set.intersection(*(ran[setting] for setting in field)))
    kept = {setting: [scores[setting][s] for s in shared if s in scores[setting]] for setting in field}
    means = {setting: fmean(values) for setting, values in kept.items() if values}
    idle = {one: until is None and not learnt([t for t in one.finished if t.seed in shared]) for one in means}
    order = sorted(
        means, key=lambda one: (idle[one], -len(kept[one]), -merit(metric, means[one]), repr(one.values))
    )
    return Ranking(choice, list(settings), len(ran), shared, {setting: means[setting] for setting in order})


def rankings(group: Group, metric: str) -> list[Ranking]:
    return [rank(settings, metric) for settings in group.contests]


def winning_trials(trials: Iterable[Trial]) -> list[Trial]:
    """The finished trials of each loss's best setting, in each group."""
    found = [each for group in group_trials(trials) for each in rankings(group, group.select)]
    winners = dict.fromkeys(one for each in found for one in (each.winner, each.judged) if one)
    return [trial for winner in winners for trial in winner.finished]


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -merit(trial.select, trial.score("val", trial.select)))
