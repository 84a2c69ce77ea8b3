"""An interval for a mean over seeds that also covers the luck of the test images."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    seeds_share: float  # of the variance: what more seeds would remove. The rest is the images'


def interval(scores: np.ndarray, *, corrected_for: int, step: float, groups: int) -> Interval:
    """From [runs, 1 + resamples]: each run's score or paired difference, and the same on resampled `groups`.

    The seeds' variance holds each run's own errors on these images, and so does the resamples'. Half of that
    overlap is taken off: taking all would leave too little to spare for rare classes. `step` is the least
    spread between runs, which can agree exactly by chance.
    """
    runs = len(scores)
    seeds = max(scores[:, 0].var(ddof=1), step**2) / runs
    resampled = scores[:, 1:][:, np.isfinite(scores[:, 1:]).all(0)]
    images, freedom = 0.0, 1.0
    if resampled.shape[1] > 1:
        moved = resampled - resampled.mean(1, keepdims=True)
        overlap = min(seeds, moved.var(0, ddof=1).mean() / runs)
        images = max(0.0, moved.mean(0).var(ddof=1) * groups / max(1, groups - 1) - overlap / 2)
        freedom = max(1, min(groups, resampled.shape[1]) - 1)
    if not (variance := seeds + images):
        return Interval(scores[0, 0], scores[0, 0], 1.0)
    satterthwaite = variance**2 / (seeds**2 / (runs - 1) + images**2 / freedom)
    mean, half = scores[:, 0].mean(), quantile(satterthwaite, corrected_for) * sqrt(variance)
    return Interval(float(mean - half), float(mean + half), float(seeds / variance))


def quantile(freedom: float, corrected_for: int) -> float:
    """Student's, for one of that many intervals that hold together (Bonferroni)."""
    return float(-stdtrit(freedom, ALPHA / 2 / corrected_for))
