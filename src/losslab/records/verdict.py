"""The rule: each choice's validation winners against the baseline's, run by run, on test data."""

from dataclasses import dataclass, field, replace
from math import sqrt
from statistics import fmean
from typing import Literal

import numpy as np

from losslab.records.groups import Group
from losslab.records.images import read_tested
from losslab.records.intervals import Interval, interval, quantile
from losslab.records.ranking import Ranking
from losslab.records.resampling import Read, Resampler
from losslab.records.standings import Repeat, Standing
from losslab.scoreboard import bounds, merit

TOLERANCE = 0.01

Finding = Literal["better", "worse", "no difference that matters", "cannot tell"]
Obstacle = Literal["did not learn", "failed seeds", "beaten baseline"]
Scores = dict[Repeat, np.ndarray]


@dataclass
class Comparison:
    """One choice's test score minus the baseline's."""

    choice: str
    differences: dict[Repeat, float]  # of the repeats that the interval uses
    set_aside: list[int]  # seeds left out because they chose a winner
    corrected_for: int  # the number of intervals that hold together
    interval: Interval | None = None
    covers_images: bool = False
    finding: Finding = "cannot tell"
    obstacle: Obstacle | None = None  # why the interval gives no finding

    @property
    def mean(self) -> float | None:
        return fmean(self.differences.values()) if self.differences else None


@dataclass
class Verdict:
    group: Group
    metric: str
    baseline: str
    tolerance: float
    standings: list[Standing]  # by their mean test score, the best first
    scores: dict[str, Scores]
    groups: int  # of test images
    comparisons: list[Comparison] = field(default_factory=list)  # the most favourable first

    @property
    def winners(self) -> dict[str, Standing]:
        """The choices that have a result."""
        return {each.choice: each for each in self.standings if each.winners}

    @property
    def first_rankings(self) -> list[Ranking]:
        """Each choice's ranking in its first draw."""
        return [next(iter(each.rankings.values())) for each in self.standings]

    @property
    def recommended(self) -> str | None:
        """The baseline, unless another choice is shown to be better."""
        better = [one.choice for one in self.comparisons if one.finding == "better"]
        return better[0] if better else self.baseline if self.baseline in self.winners else None

    def score(self, choice: str) -> tuple[float, Interval | None]:
        """A choice's own test score. Its interval allows for its having been picked among all the choices."""
        standing, scores = self.winners[choice], self.scores[choice]
        fresh = [each for repeat, each in scores.items() if repeat not in standing.spent]
        rows = _stacked(fresh if len(fresh) > 1 else list(scores.values()))
        tries = len(self.winners) * (1 if len(fresh) > 1 else standing.tried)
        if found := self._interval(rows, standing, tries):
            lowest, highest = bounds(self.metric)
            found = replace(found, low=max(lowest, found.low), high=min(highest, found.high))
        return float(rows[:, 0].mean()), found

    def _interval(self, rows: np.ndarray, standing: Standing, corrected_for: int) -> Interval | None:
        if len(rows) < 2:
            return None
        if self.metric.startswith("recall@"):  # an image is a query and also others' neighbour
            rows = np.c_[rows[:, :1], sqrt(2) * rows[:, 1:]]
        images = sum(trial.samples.get("test", 0) for trial in next(iter(standing.repeats.values())))
        return interval(
            rows, corrected_for=corrected_for, step=1 / (images or float("inf")), groups=self.groups
        )

    def _compare(self, rival: Standing, baseline: Standing, rivals: int) -> Comparison:
        ours, theirs = self.scores[rival.choice], self.scores[baseline.choice]
        paired = [repeat for repeat in ours if repeat in theirs]
        spent = (rival.spent | baseline.spent).intersection(paired)
        # A seed that chose the winner was lucky for it. There are two sound answers: leave such seeds out,
        # or keep them and correct for every pair of settings that could have won. Picking one by the counts
        # alone, never by the scores, keeps its guarantee.
        every_pair = rivals * rival.tried * baseline.tried
        if spent and _reach(len(paired), every_pair) <= _reach(len(paired) - len(spent), rivals):
            spent, rivals = set(), every_pair
        used = [repeat for repeat in paired if repeat not in spent]
        differences = {repeat: float(ours[repeat][0] - theirs[repeat][0]) for repeat in used}
        result = Comparison(rival.choice, differences, sorted({seed for _, seed in spent}), rivals)
        if used:
            rows = np.subtract(
                *np.split(_stacked([side[repeat] for side in (ours, theirs) for repeat in used]), 2)
            )
            result.interval, result.covers_images = self._interval(rows, rival, rivals), rows.shape[1] > 1
        if not (rival.learnt and baseline.learnt):
            result.obstacle = "did not learn"
        elif (found := result.interval) is None:
            pass
        elif -self.tolerance <= found.low and found.high <= self.tolerance:
            result.finding = "no difference that matters"
        elif found.low > 0 or found.high < 0:
            ahead = merit(self.metric, result.mean) > 0
            if (rival if ahead else baseline).failed:
                result.obstacle = "failed seeds"
            else:
                result.finding = "better" if ahead else "worse"
        if result.finding != "cannot tell" and any(each.clearly for each in baseline.left_out):
            result.finding, result.obstacle = "cannot tell", "beaten baseline"
        return result


def judge(
    group: Group, baseline: str, metric: str, tolerance: float = TOLERANCE, *, read: Read = read_tested
) -> Verdict:
    standings = [Standing.of(group, choice, metric) for choice in group.choices]
    resampler = Resampler([trial for each in standings for trial in each.finished], metric, read=read)
    scores = {each.choice: each.scores(metric, resampler) for each in standings}
    means = {choice: fmean(each[0] for each in found.values()) for choice, found in scores.items() if found}
    standings.sort(key=lambda each: merit(metric, means.get(each.choice)), reverse=True)
    verdict = Verdict(group, metric, baseline, tolerance, standings, scores, resampler.groups)
    rivals = verdict.winners
    if reference := rivals.pop(baseline, None):
        found = [verdict._compare(rival, reference, len(rivals)) for rival in rivals.values()]
        verdict.comparisons = sorted(found, key=lambda one: merit(metric, one.mean), reverse=True)
    return verdict


def _stacked(rows: list[np.ndarray]) -> np.ndarray:
    """Without the resamples, unless every row has them."""
    width = min(map(len, rows))
    return np.array([row[:width] for row in rows])


def _reach(runs: int, corrected_for: int) -> float:
    """Half the width of an interval over seeds alone, in standard deviations."""
    return quantile(runs - 1, corrected_for) / sqrt(runs) if runs > 1 else float("inf")
