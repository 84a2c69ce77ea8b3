"""Each class's F1 under each loss."""

import numpy as np

from losslab.report.classes import ClassResults, bands
from losslab.report.figures.style import Chart, class_labels, legend, panels

MAX_NAMED = 30


def per_class(results: ClassResults, colours: dict[str, str]) -> Chart:
    scores = {loss: np.array(results.mean(loss, "f1"), dtype=float) for loss in results.details}
    imbalanced = bool(bands(results.train_counts))
    size = len(results.classes)
    order = np.argsort(np.negative(results.train_counts), kind="stable") if imbalanced else np.arange(size)
    figure, (axes,) = panels(10.5, 3.6)
    entries = []
    if size <= MAX_NAMED:
        shifts = (np.arange(len(scores)) - (len(scores) - 1) / 2) * min(0.12, 0.6 / len(scores))
        for shift, (loss, f1) in zip(shifts, scores.items(), strict=True):
            (dots,) = axes.plot(np.arange(size) + shift, f1[order], "o", color=colours[loss], markersize=4.5)
            entries.append((loss, dots))
        for column in range(0, size, 2):
            axes.axvspan(column - 0.5, column + 0.5, color="#f5f6f8", linewidth=0, zorder=0)
        names = class_labels(results.classes, order.tolist())
        axes.set_xticks(range(size), names, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.5, size - 0.5)
        note = "The mean over each winner's seeds" + ", from the largest class to the smallest" * imbalanced
    else:
        for loss, f1 in scores.items():
            ordered = f1[order] if imbalanced else -np.sort(-f1)
            runs = np.array_split(np.flatnonzero(np.isfinite(ordered)), 20 if imbalanced else size)
            points = np.reshape([(run.mean() + 1, ordered[run].mean()) for run in runs if run.size], (-1, 2))
            entries.append((loss, axes.plot(*points.T, color=colours[loss])[0]))
        axes.set_xlabel("classes, from " + ("the largest to the smallest" if imbalanced else "best to worst"))
        note = (
            "Averaged over 20 runs of classes of similar size" if imbalanced else "Each loss in its own order"
        )
    axes.set_title("test f1 by class")
    axes.grid(axis="y")
    legend(figure, entries)
    return Chart("per-class", "F1 by class", f"{note}.", figure)
