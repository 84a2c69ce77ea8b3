"""How one choice stands in a group: its winning setting in each draw, and what those scored."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import fmean, median_low, stdev

import numpy as np

from losslab.records.groups import Draw, Group, Setting
from losslab.records.ranking import Ranking, learnt, rank
from losslab.records.resampling import Resampler
from losslab.records.trial import Trial
from losslab.scoreboard import merit

RATE = "optimizer.lr"

Repeat = tuple[int | None, int]  # a split_seed and a seed: one run, or one run of each fold


@dataclass(frozen=True)
class LeftOut:
    """A setting that scores higher on validation data than the judged one, but lacks its seeds."""

    setting: Setting
    lacks: list[int]
    clearly: bool  # by more than the judged one's seeds differ


@dataclass(eq=False)
class Standing:
    choice: str
    metric: str  # on which its settings are ranked
    rankings: dict[Draw, Ranking]
    folds: int

    @classmethod
    def of(cls, group: Group, choice: str, metric: str) -> "Standing":
        if not any(
            metric in (trial.val or {}) for trial in group.finished
        ):  # format 1 lacks the later metrics
            metric = group.select
        found = {draw: rank(draw.choices[choice], metric) for draw in group.draws if choice in draw.choices}
        first = next(iter(next(iter(found.values())).settings[0].trials.values()))
        return cls(choice, metric, found, first.settings.get("data.folds") or 1)

    @cached_property
    def winners(self) -> dict[Draw, Setting]:
        return {draw: judged for draw, found in self.rankings.items() if (judged := found.judged)}

    @cached_property
    def finished(self) -> list[Trial]:
        return [trial for winner in self.winners.values() for trial in winner.finished]

    @cached_property
    def repeats(self) -> dict[Repeat, list[Trial]]:
        """Those that have all their folds."""
        found = defaultdict(list)
        for draw, winner in self.winners.items():
            for trial in winner.finished:
                found[draw.split_seed, trial.seed].append(trial)
        return {repeat: trials for repeat, trials in found.items() if len(trials) == self.folds}

    @property
    def commonest(self) -> Setting | None:
        """The setting that won in the most draws. Small folds often all disagree, and then the extremes are
        luck, so a tie goes to the rate nearest the winners' median.
        """
        if not (winners := list(self.winners.values())):
            return None
        middle = median_low(one.values.get(RATE, 0) for one in winners)
        return min(winners, key=lambda one: (-len(self.wins(one)), abs(one.values.get(RATE, 0) - middle)))

    def wins(self, setting: Setting) -> list[Setting]:
        """The winners that have its values, one for each draw."""
        return [one for one in self.winners.values() if one.values == setting.values]

    @property
    def tried(self) -> int:
        return max(found.tried for found in self.rankings.values())

    @property
    def spent(self) -> set[Repeat]:
        return {(draw.split_seed, seed) for draw, found in self.rankings.items() for seed in found.spent}

    @property
    def failed(self) -> list[int]:
        """The seeds on which a winner failed."""
        return sorted({seed for winner in self.winners.values() for seed in winner.seeds("failed")})

    @cached_property
    def learnt(self) -> bool:
        return learnt(self.finished)

    @property
    def edge(self) -> str | None:
        """`highest` or `lowest`, if that is what most winners' rates are among several that were tried."""
        found: Counter[str] = Counter()
        for draw, winner in self.winners.items():
            rates = {one.values.get(RATE, 0) for one in self.rankings[draw].settings if one.settled}
            ends = {min(rates): "lowest", max(rates): "highest"} if len(rates) > 1 else {}
            found[ends.get(winner.values.get(RATE), "")] += 1
        return next((end for end in ("highest", "lowest") if 2 * found[end] > len(self.winners)), None)

    @property
    def left_out(self) -> Iterator[LeftOut]:
        for draw, winner in self.winners.items():
            found, own = self.rankings[draw], self._merits(winner)
            for setting in found.settings:
                theirs = (
                    self._merits(setting) if setting is found.winner or setting not in found.scores else []
                )
                lacks = sorted(winner.settled - setting.settled)
                if (
                    setting is not winner
                    and theirs
                    and lacks
                    and (setting is found.winner or fmean(theirs) > fmean(own))
                ):
                    noise = stdev(own) * sqrt(1 / len(own) + 1 / len(theirs)) if len(own) > 1 else 0
                    yield LeftOut(setting, lacks, fmean(theirs) - fmean(own) > 2 * noise)

    def _merits(self, setting: Setting) -> list[float]:
        scores = (trial.score("val", self.metric) for trial in setting.finished)
        return [merit(self.metric, score) for score in scores if score is not None]

    def scores(self, metric: str, resampler: Resampler | None = None) -> dict[Repeat, np.ndarray]:
        """Each repeat's test score, followed by its resamples where its images are known."""
        pooled = self.folds > 1 or not all(metric in (trial.test or {}) for trial in self.finished)
        resampler = resampler or Resampler(self.finished if pooled else [], metric, resamples=0)
        found = {}
        for repeat, trials in self.repeats.items():
            stored, computed = [trial.score("test", metric) for trial in trials], resampler.scores(trials)
            if None not in stored and (computed is None or not pooled):
                centre = fmean(score or 0 for score in stored)
                found[repeat] = np.array([centre]) if computed is None else np.r_[centre, computed[1:]]
            elif computed is not None and np.isfinite(computed[0]):
                found[repeat] = computed
        return found
