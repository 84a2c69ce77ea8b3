"""Test scores on resampled images. Whole groups are drawn, and the same ones for every trial."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from losslab.records import formulas
from losslab.records.files import UnreadableError
from losslab.records.images import NO_NEIGHBOUR, read_tested
from losslab.records.trial import Trial
from losslab.scoreboard import CONFIDENCE_BINS, OF_RANKINGS

RESAMPLES, FEWEST_RESAMPLES = 1000, 100
WORK = 4e8  # images times resamples, over all trials, beyond which there are fewer resamples
CLUSTERED = ("nmi", "pair_f1")

Columns = dict[str, np.ndarray]
Read = Callable[[Trial, Collection[str], dict[str, int]], Columns]


def needed(metric: str) -> tuple[str, ...]:
    """The arrays of images.npz from which a metric follows."""
    if metric.startswith("nll"):
        return (metric,)
    if metric.startswith("ece"):
        return "label", "predicted", metric.replace("ece", "confidence")
    if metric.startswith("recall@"):
        return ("neighbour_rank",)
    others = (
        {"top5": "label_rank"}
        | dict.fromkeys(CLUSTERED, "cluster")
        | dict.fromkeys(OF_RANKINGS, "probabilities")
    )
    return "label", others.get(metric, "predicted")


class Resampler:
    """Scores are arrays: first on the images as they are, and then on each resample."""

    def __init__(
        self, trials: Sequence[Trial], metric: str, *, resamples: int = RESAMPLES, read: Read = read_tested
    ) -> None:
        self.metric, self._columns = metric, {}
        numbers: dict[str, int] = {}
        for trial in trials:
            with suppress(UnreadableError):
                if (columns := read(trial, needed(metric), numbers)).keys() >= set(needed(metric)):
                    self._columns[id(trial)] = columns
        everyone = [columns["group"] for columns in self._columns.values()]
        present = np.zeros(1 + max((each.max() for each in everyone), default=0), bool)
        for each in everyone:
            present[each] = True
        self.groups, self._row_of = int(present.sum()), np.cumsum(present) - 1
        width = len(trials[0].classes) if metric in OF_RANKINGS and trials else 1
        affordable = min(WORK / max(1, width * sum(map(len, everyone))), WORK / 10 / max(1, self.groups))
        self.resamples = int(min(resamples, max(FEWEST_RESAMPLES, affordable)))
        self._weights, rng = np.ones((self.groups, 1 + self.resamples), np.float32), np.random.default_rng(0)
        for column in range(1, 1 + self.resamples) if self.groups else ():
            self._weights[:, column] = np.bincount(
                rng.integers(self.groups, size=self.groups), minlength=self.groups
            )

    def scores(self, folds: Sequence[Trial]) -> np.ndarray | None:
        """Of these trials' test images together. None if one of them lacks what the metric needs."""
        if not all(id(trial) in self._columns for trial in folds):
            return None
        parts = [self._columns[id(trial)] for trial in folds]
        if self.metric not in CLUSTERED:  # clusters mean nothing outside their own fold
            parts = [{name: np.concatenate([each[name] for each in parts]) for name in parts[0]}]
        with np.errstate(all="ignore"):
            found = [
                _score(self.metric, each, _Tally(self._row_of[each["group"]], self._weights))
                for each in parts
            ]
        return np.mean(found, axis=0)


@dataclass(frozen=True)
class _Tally:
    rows: np.ndarray  # each image's row of `weights`
    weights: np.ndarray

    def __call__(self, bins: np.ndarray, size: int = 0, values: np.ndarray | None = None) -> np.ndarray:
        """For each bin and resample, the number of images in it, or the sum of their values."""
        values = np.ones(len(bins), np.float32) if values is None else values.astype(np.float32)
        shape = (max(size, int(bins.max()) + 1), len(self.weights))
        return (csc_array((values, (bins, self.rows)), shape) @ self.weights).astype(float)

    def total(self, values: np.ndarray) -> np.ndarray:
        return self(np.zeros(len(values), int), 1, values)[0]

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / self.total(np.ones(len(values)))


def _score(metric: str, images: Columns, tally: _Tally) -> np.ndarray:
    if metric.startswith("nll"):
        return tally.mean(images[metric])
    if metric.startswith("recall@"):
        ranks = images["neighbour_rank"]
        return tally.mean((ranks < int(metric.partition("@")[2])) & (ranks != NO_NEIGHBOUR))
    label = images["label"]
    if metric == "top5":
        return tally.mean(images["label_rank"] < 5)
    if metric in OF_RANKINGS:
        areas = np.array(
            [_area(metric, images["probabilities"][:, c], label == c, tally) for c in np.unique(label)]
        )
        return np.nansum(areas, 0) / np.isfinite(areas).sum(0)
    if metric in CLUSTERED:
        both = np.unique(label * (images["cluster"].max() + 1) + images["cluster"], return_inverse=True)[1]
        return formulas.cluster_scores(tally(label), tally(images["cluster"]), tally(both))[metric]
    predicted = images["predicted"]
    if metric.startswith("ece"):
        confidence = images[needed(metric)[-1]]
        bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
        return np.abs(tally(bins, 0, confidence - (predicted == label))).sum(0) / tally(bins).sum(0)
    classes = int(max(label.max(), predicted.max())) + 1
    misses, hits = tally(label + classes * (predicted == label), 2 * classes).reshape(2, classes, -1)
    claimed = tally(predicted, classes)
    if metric == "quadratic_kappa":
        return formulas.quadratic_kappa(tally.total((predicted - label) ** 2), claimed, hits + misses)
    return formulas.class_scores(hits, claimed, hits + misses)[metric]


def _area(metric: str, scores: np.ndarray, own: np.ndarray, tally: _Tally) -> np.ndarray:
    """One class against the rest. Images are binned below, at and above each score of the class's own."""
    steps = np.unique(scores[own])
    bins, size = (
        np.searchsorted(steps, scores, "left") + np.searchsorted(steps, scores, "right"),
        2 * len(steps) + 1,
    )
    others, ours = tally(bins + size * own, 2 * size).reshape(2, size, -1)
    if metric == "auroc":
        return (ours * (others.cumsum(0) - others / 2)).sum(0) / (ours.sum(0) * others.sum(0))
    found, claimed = ours[::-1].cumsum(0), (ours + others)[::-1].cumsum(0)
    return np.nansum(ours[::-1] * found / claimed, 0) / ours.sum(0)
