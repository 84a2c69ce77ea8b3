"""The rule: each loss's validation winner against the baseline's, seed by seed, on test data."""

from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev
from typing import Literal

from scipy.special import stdtrit

from losslab.records.groups import Group, Setting
from losslab.records.ranking import Ranking, rankings
from losslab.scoreboard import merit

ALPHA = 0.05
Finding = Literal["better", "worse", "cannot tell"]


@dataclass
class Comparison:
    """One loss's test score minus the baseline's."""

    loss: str
    differences: dict[int, float]  # by seed, for the seeds that the interval uses
    set_aside: list[int]  # seeds left out because they chose a winner
    corrected_for: int  # the number of intervals that share ALPHA
    interval: tuple[float, float] | None = None
    finding: Finding = "cannot tell"
    withheld: bool = False  # the interval favours a side that failed on some seed

    @property
    def mean(self) -> float | None:
        return fmean(self.differences.values()) if self.differences else None


@dataclass
class Verdict:
    metric: str
    baseline: str
    rankings: list[Ranking]  # by their winners' mean test score, the best first
    comparisons: list[Comparison]  # the most favourable first

    @property
    def winners(self) -> dict[str, Setting]:
        return {found.loss: found.winner for found in self.rankings if found.winner}


def judge(group: Group, baseline: str, metric: str) -> Verdict:
    def standing(found: Ranking) -> float:
        scores = _test_scores(found.winner, metric) if found.winner else {}
        return merit(metric, fmean(scores.values()) if scores else None)

    standings = sorted(rankings(group, metric), key=standing, reverse=True)
    rivals = {found.loss: found for found in standings if found.winner}
    reference = rivals.pop(baseline, None)
    comparisons = [_compare(rival, reference, metric, len(rivals)) for rival in rivals.values() if reference]
    comparisons.sort(key=lambda one: merit(metric, one.mean), reverse=True)
    return Verdict(metric, baseline, standings, comparisons)


def _compare(rival: Ranking, baseline: Ranking, metric: str, comparisons: int) -> Comparison:
    assert rival.winner
    assert baseline.winner
    ours, theirs = _test_scores(rival.winner, metric), _test_scores(baseline.winner, metric)
    paired = {seed: ours[seed] - theirs[seed] for seed in ours if seed in theirs}
    spent = paired.keys() & (rival.spent | baseline.spent)
    fresh = {seed: difference for seed, difference in paired.items() if seed not in spent}

    # A seed that chose the winner was lucky for it. There are two sound answers: leave such seeds out,
    # or keep them and correct for every pair of settings that could have won. Picking one by the counts
    # alone, never by the scores, keeps its guarantee.
    every_pair = comparisons * rival.tried * baseline.tried
    if spent and _reach(len(paired), every_pair) <= _reach(len(fresh), comparisons):
        result = Comparison(rival.loss, paired, [], every_pair)
    else:
        result = Comparison(rival.loss, fresh, sorted(spent), comparisons)
    values = list(result.differences.values())
    if len(values) < 2:
        return result

    # Scores move in steps of about one test image, so seeds can agree exactly by chance.
    step = 1 / (rival.winner.finished[0].samples.get("test") or float("inf"))
    mean, half = fmean(values), max(stdev(values), step) * _reach(len(values), result.corrected_for)
    result.interval = (mean - half, mean + half)
    if abs(mean) > half:
        ahead = merit(metric, mean) > 0
        result.withheld = bool((rival.winner if ahead else baseline.winner).seeds("failed"))
        if not result.withheld:
            result.finding = "better" if ahead else "worse"
    return result


def _reach(seeds: int, intervals: int) -> float:
    """Half the width of a Bonferroni-corrected Student interval, in standard deviations."""
    return float(-stdtrit(seeds - 1, ALPHA / 2 / intervals)) / sqrt(seeds) if seeds > 1 else float("inf")


def _test_scores(setting: Setting, metric: str) -> dict[int, float]:
    scores = {trial.seed: trial.score("test", metric) for trial in setting.finished}
    return {seed: score for seed, score in scores.items() if score is not None}
