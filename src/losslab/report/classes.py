"""The winners' test results class by class: per class, by head, middle and tail, and what is confused."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from losslab.phrases import count, listing
from losslab.records.images import Bins, Details, PerClass, Shares, read_details
from losslab.records.study import Study
from losslab.records.verdict import Verdict
from losslab.report.table import Cell, Spread, Table
from losslab.report.wording import noun

IMBALANCED_FROM = 2  # the largest class's training images over the smallest's
CONFUSIONS_PER_LOSS, MOST_SEEDS = 5, 50


@dataclass
class ClassResults:
    classes: list[str]
    train_counts: list[int]
    details: dict[str, list[Details]]  # by choice, one for each seed of its winners
    kind: str = "loss"

    def mean(self, loss: str, score: str) -> list[float | None]:
        """Each class's precision, recall or f1, averaged over the seeds that define it."""
        seeds = np.array([getattr(one.per_class, score) for one in self.details[loss]], dtype=float)
        totals, defined = np.nansum(seeds, axis=0), np.isfinite(seeds).sum(axis=0)
        return [float(total / n) if n else None for total, n in zip(totals, defined, strict=True)]

    def confusion(self, loss: str) -> Counter[tuple[int, int]]:
        """Test images by true and predicted class, summed over seeds."""
        counts: Counter[tuple[int, int]] = Counter()
        for details in self.details[loss]:
            for true, predicted, images in details.confusion:
                counts[true, predicted] += images
        return counts

    @property
    def test_counts(self) -> list[int]:
        return next(iter(self.details.values()))[0].per_class.support


def read_class_results(study: Study, verdict: Verdict) -> ClassResults | None:
    for first in (winner.finished[0] for winner in verdict.winners.values() if winner.finished):
        if first.classes and first.class_counts and len(first.classes) == len(first.class_counts):
            details: dict[str, list[Details]] = {}
            for loss, winner in verdict.winners.items():
                for trials in list(winner.repeats.values())[:MOST_SEEDS]:
                    with study.skipping_unreadable():
                        folds = [read_details(trial.folder, len(first.classes)) for trial in trials]
                        details.setdefault(loss, []).append(_pooled(folds) if len(folds) > 1 else folds[0])
            return (
                ClassResults(first.classes, first.class_counts, details, noun(verdict.group))
                if details
                else None
            )
    return None


def _pooled(folds: Sequence[Details]) -> Details:
    cells: Counter[tuple[int, int]] = Counter()
    hits, claimed, support = np.zeros((3, len(folds[0].per_class.support)), int)
    for true, predicted, images in (cell for fold in folds for cell in fold.confusion):
        cells[true, predicted] += images
        hits[true] += images * (true == predicted)
        claimed[predicted] += images
        support[true] += images

    def shares(parts: np.ndarray, wholes: np.ndarray) -> Shares:
        return [
            part / whole if whole else None
            for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)
        ]

    def bins(each: list[Bins]) -> Bins:
        confidence, accuracy, count = np.nan_to_num(np.array([astuple(one) for one in each], float)).swapaxes(
            0, 1
        )
        means = (shares((column * count).sum(0), count.sum(0)) for column in (confidence, accuracy))
        return Bins(next(means), next(means), count.sum(0).astype(int).tolist())

    scores = PerClass(
        shares(hits, claimed), shares(hits, support), shares(2 * hits, claimed + support), support.tolist()
    )
    kinds = {
        kind: [one for fold in folds if (one := fold.reliability.get(kind))] for kind in folds[0].reliability
    }
    reliability = {kind: bins(each) if each else None for kind, each in kinds.items()}
    return Details(scores, [(*cell, images) for cell, images in cells.items()], reliability)


def bands(train_counts: Sequence[int]) -> dict[str, list[int]]:
    """The classes in thirds by training size, equal sizes together. Empty if they are about balanced."""
    counts = np.asarray(train_counts)
    if counts.max() < IMBALANCED_FROM * max(counts.min(), 1):
        return {}
    ascending = np.sort(counts)
    # Twice the mean rank among equals, from the smallest class up; in integers, so that the cuts are exact.
    ranks = np.searchsorted(ascending, counts, "left") + np.searchsorted(ascending, counts, "right") - 1
    head = (counts == counts.max()) | (3 * ranks > 4 * (len(counts) - 1))
    tail = (counts == counts.min()) | (3 * ranks < 2 * (len(counts) - 1))
    members = {"head": head, "middle": ~head & ~tail, "tail": tail}
    return {band: np.flatnonzero(inside).tolist() for band, inside in members.items() if inside.any()}


def head_middle_tail(results: ClassResults) -> Table | None:
    if not (members := bands(results.train_counts)):
        return None
    columns = [(band, score) for score in ("f1", "recall") for band in members]

    def over_seeds(seeds: list[Details], band: str, score: str) -> Spread:
        return Spread.of(
            Spread.of(getattr(one.per_class, score)[i] for i in members[band]).mean for one in seeds
        )

    rows: list[list[Cell]] = [
        [loss, *(over_seeds(seeds, *column) for column in columns), len(seeds)]
        for loss, seeds in results.details.items()
    ]
    sizes = []
    for band, inside in members.items():
        counts = [results.train_counts[i] for i in inside]
        span = " to ".join(f"{size:,}" for size in sorted({min(counts), max(counts)}))
        sizes.append(f"{len(inside):,} in the {band} ({span} training images)")
    note = f"Test scores, averaged over the classes of each band: {listing(sizes)}."
    header = [results.kind, *(f"{band} {score}" for band, score in columns), "seeds"]
    return Table("head-middle-tail", "Head, middle and tail", note, header, rows)


def per_class(results: ClassResults, score: str) -> Table:
    columns = [results.mean(loss, score) for loss in results.details]
    numbers = range(len(results.classes))
    rows = zip(numbers, results.classes, results.train_counts, results.test_counts, *columns, strict=True)
    return Table(
        f"per-class-{score}",
        f"Test {score} of each class",
        "The mean over each winner's seeds.",
        ["number", "class", "training images", "test images", *results.details],
        [list(row) for row in rows],
    )


def confusions(results: ClassResults) -> Table:
    rows: list[list[Cell]] = []
    for loss, seeds in results.details.items():
        errors = [(cell, n) for cell, n in results.confusion(loss).most_common() if cell[0] != cell[1]]
        for (true, predicted), total in errors[:CONFUSIONS_PER_LOSS]:
            images = total / len(seeds)
            share = images / max(results.test_counts[true], 1)
            rows.append([loss, results.classes[true], results.classes[predicted], images, share])
    return Table(
        "confusions",
        "Commonest confusions",
        f"Up to {count(CONFUSIONS_PER_LOSS, 'pair')} for each {results.kind}, in test images per seed.",
        [results.kind, "true class", "predicted", "images", "share of the class"],
        rows,
        {"images": ".1f"},
    )
