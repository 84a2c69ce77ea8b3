"""Accuracy against confidence, before and after temperature scaling."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from matplotlib.lines import Line2D

from losslab.records.images import Bins
from losslab.report.classes import ClassResults
from losslab.report.figures.style import MUTED, Chart, legend, panels

SPARSE = 0.01  # a bin with less than this share of the images says little about accuracy


def pooled(seeds: Iterable[Bins | None]) -> np.ndarray:
    """Rows of confidence, accuracy and share of the images, for the bins in use, with the seeds pooled."""
    sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for bins in filter(None, seeds):
        for index, (confidence, accuracy, n) in enumerate(
            zip(bins.confidence, bins.accuracy, bins.count, strict=True)
        ):
            if n and confidence is not None and accuracy is not None:
                sums[index] += (confidence * n, accuracy * n, n)
    confidences, hits, images = np.reshape([sums[index] for index in sorted(sums)], (-1, 3)).T
    return np.array([confidences / images, hits / images, images / max(images.sum(), 1)])


def reliability(results: ClassResults, colours: dict[str, str]) -> Chart:
    figure, row = panels(9.5, 3.8, 2)
    for axes, kind, title in zip(
        row, ("raw", "scaled"), ("as trained", "after temperature scaling"), strict=True
    ):
        axes.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
        for loss, seeds in results.details.items():
            points = pooled(details.reliability.get(kind) for details in seeds)
            confidence, accuracy, share = points[:, points[2] >= SPARSE]
            axes.plot(confidence, accuracy, color=colours[loss], linewidth=1.2)
            axes.scatter(confidence, accuracy, s=4 + 160 * share, color=colours[loss], lw=0, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="accuracy")
        axes.set_title(title, pad=10)
        axes.grid()
    legend(figure, [(loss, Line2D([], [], color=colours[loss])) for loss in results.details])
    note = (
        "Above the diagonal a model is underconfident, and below it overconfident. A dot grows with its "
        f"share of the test images; bins with under {SPARSE:.0%} of them are left out."
    )
    return Chart("reliability", "Reliability", note, figure)
