"""A loss on logits, and its gradient, as functions of the true class's probability."""

import copy
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure

from losslab.inspection.subject import Subject
from losslab.storage.atomic import atomic_path

PROBABILITIES = np.linspace(0.01, 0.999, 100)
LEGEND_ROWS = 20


class Curve(NamedTuple):
    label: str
    values: np.ndarray
    pulls: np.ndarray  # −∂L/∂z_t


def trace(subject: Subject) -> Curve:
    """The terms on logits, for one image of the last class. The other classes share 1 − p_t evenly."""
    terms = [copy.deepcopy(term) for term in subject.objective.each if term.reads == "logits"]
    others = subject.num_classes - 1
    points = []
    for p in PROBABILITIES:
        logits = torch.tensor([[(1 - p) / others] * others + [p]], dtype=torch.float32).log().requires_grad_()
        value = torch.stack(
            [t.coefficient * t.loss(logits, torch.tensor([others])).sum() for t in terms]
        ).sum()
        points.append((value.item(), -torch.autograd.grad(value, logits)[0][0, -1].item()))
    partial = len(terms) < len(subject.objective.each)
    return Curve(subject.label + (" (terms on logits)" if partial else ""), *np.array(points).T)


def plot(curves: list[Curve], out: Path) -> None:
    columns = math.ceil((len(curves) + 1) / LEGEND_ROWS)
    legend_width = 0.7 + 0.08 * max(len(label) for label in ["cross-entropy", *(c.label for c in curves)])
    figure = Figure(figsize=(8.5 + columns * legend_width, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    few = len(curves) <= 10
    colours = colormaps["tab10"](range(10)) if few else colormaps["turbo"](np.linspace(0, 1, len(curves)))
    reference = Curve("cross-entropy", -np.log(PROBABILITIES), 1 - PROBABILITIES)
    styles = [
        {"color": "black", "linestyle": "--", "linewidth": 1, "zorder": 3},
        *({"color": c} for c in colours),
    ]
    for curve, style in zip([reference, *curves], styles, strict=False):
        left.plot(PROBABILITIES, curve.values, **style)
        right.plot(PROBABILITIES, curve.pulls, **style)
    for axes, title, quantity in (
        (left, "Loss", "$L$"),
        (right, "Gradient", r"$-\partial L / \partial z_t$"),
    ):
        axes.set(title=title, xlabel="$p_t$, the true class's probability", ylabel=quantity, xlim=(0, 1))
        axes.grid(alpha=0.3)
    labels = [curve.label for curve in (reference, *curves)]
    legend = figure.legend(left.lines, labels, loc="outside right upper", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with atomic_path(out) as partial:
        figure.savefig(partial, format="png", dpi=130)
