"""One confusion matrix for each loss's winner."""

from collections import Counter
from math import ceil

import numpy as np
from matplotlib.colors import PowerNorm

from losslab.report.classes import ClassResults
from losslab.report.figures.style import INK, Chart, class_labels, label, panels

MAX_WHOLE = 100
MAX_NAMED = 20
MAX_NUMBERED = 12


def matrices(results: ClassResults) -> tuple[list[int], dict[str, np.ndarray]]:
    """The classes shown, and for each loss the [true, predicted] shares of each true class's images."""
    counts = {loss: results.confusion(loss) for loss in results.details}
    shown = list(range(len(results.classes)))
    if len(shown) > MAX_WHOLE:
        errors = [cell for cell, _ in sum(counts.values(), Counter()).most_common() if cell[0] != cell[1]]
        shown = list(dict.fromkeys([*(index for cell in errors for index in cell), *shown]))[:MAX_NAMED]
    shares = {}
    for loss, cells in counts.items():
        images = np.array([results.test_counts[true] for true in shown]) * len(results.details[loss])
        matrix = np.array([[cells[true, predicted] for predicted in shown] for true in shown])
        shares[loss] = matrix / np.maximum(images, 1)[:, None]
    return shown, shares


def confusion(results: ClassResults) -> Chart:
    shown, shares = matrices(results)
    named, numbered = len(shown) <= MAX_NAMED, len(shown) <= MAX_NUMBERED
    columns = 2 if len(shares) == 4 else min(len(shares), 3)
    rows = ceil(len(shares) / columns)
    figure, grid = panels(1.3 + 3.05 * columns, 1.0 + 3.05 * rows, columns, rows)
    names = class_labels(results.classes, shown, 16)
    for index, (axes, (loss, matrix)) in enumerate(zip(grid, shares.items(), strict=False)):
        # Errors are what matters, and they are faint on a linear scale.
        image = axes.imshow(
            matrix, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none", aspect="auto"
        )
        axes.set(xticks=[], yticks=[], title=label(loss))
        if named and index % columns == 0:
            axes.set_yticks(range(len(shown)), names, fontsize=8)
        if named and index + columns >= len(shares):
            axes.set_xticks(range(len(shown)), names, fontsize=8, rotation=90)
        axes.tick_params(length=0)
        axes.spines[:].set(visible=True, color="#d0d5dd")
        for true, predicted in np.argwhere(matrix >= 0.02) if numbered else []:
            share = matrix[true, predicted]
            style = {"color": "white" if share > 0.35 else INK, "fontsize": 7, "in_layout": False}
            axes.text(predicted, true, f"{100 * share:.0f}", style, ha="center", va="center")
    for axes in grid[len(shares) :]:
        axes.set_visible(False)
    if not numbered:
        figure.colorbar(image, ax=grid, shrink=0.8 / rows, pad=0.02, ticks=[0, 0.02, 0.1, 0.25, 0.5, 1])

    note = "Rows are true classes and columns predictions, as shares of the row's test images over all seeds."
    if numbered:
        note += " Numbers are percentages, from 2 up."
    if len(shown) < len(results.classes):
        note += f" Of {len(results.classes):,} classes, the {len(shown)} most often confused are shown."
    return Chart("confusion", "Confusion matrices", note, figure)
