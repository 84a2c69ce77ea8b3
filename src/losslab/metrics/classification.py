"""Scores of predicted classes and clusters."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_roc, multiclass_stat_scores

from losslab.records import formulas
from losslab.scoreboard import OF_RANKINGS

BLOCK = 1000  # classes at a time, because torchmetrics builds a table of every pair of them


def _counts(predicted: Tensor, labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each class: the images that it rightly got, all that it got, and all that belong to it."""
    blocks = []
    for start in range(0, num_classes, BLOCK):
        size = min(BLOCK, num_classes - start)
        # The classes below and above the block are lumped into one on either side.
        ours, theirs = ((classes - start + 1).clamp(0, size + 1) for classes in (predicted, labels))
        blocks.append(multiclass_stat_scores(ours, theirs, size + 2, average=None, validate_args=False)[1:-1])
    hits, false_alarms, _, _, support = torch.cat(blocks).double().T
    return hits, hits + false_alarms, support


def class_scores(predicted: Tensor, labels: Tensor) -> dict[str, Any]:
    counts = [
        each.numpy() for each in _counts(predicted, labels, int(max(predicted.max(), labels.max())) + 1)
    ]
    squared_error = (predicted - labels).square().sum().numpy()
    return formulas.class_scores(*counts) | {
        "quadratic_kappa": formulas.quadratic_kappa(squared_error, *counts[1:])
    }


def ranking_scores(probabilities: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Each class against the rest, averaged over the classes that occur. One curve serves both scores."""
    areas = []
    for label in labels.unique().tolist():
        own = labels == label
        curve = binary_roc(probabilities[:, label], own.long(), validate_args=False)
        false_rate, recall = curve[0].double(), curve[1].double()
        found, false = recall[1:] * own.sum(), false_rate[1:] * (~own).sum()
        areas.append([torch.trapezoid(recall, false_rate), recall.diff() @ (found / (found + false))])
    return dict(zip(OF_RANKINGS, torch.tensor(areas, dtype=torch.double).mean(0), strict=True))


def compare_clusters(clusters: Tensor, labels: Tensor) -> dict[str, Any]:
    """torchmetrics' NMI would build a table of every class against every cluster."""
    both = labels * (clusters.max() + 1) + clusters
    return formulas.cluster_scores(
        *(each.unique(return_counts=True)[1].numpy() for each in (labels, clusters, both))
    )


def per_class_scores(predicted: Tensor, labels: Tensor, num_classes: int) -> dict[str, Tensor]:
    """One value per class; NaN where it is 0/0."""
    hits, claimed, support = _counts(predicted, labels, num_classes)
    f1 = 2 * hits / (claimed + support)
    return {"precision": hits / claimed, "recall": hits / support, "f1": f1, "support": support.long()}


def confusion_cells(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """The non-zero cells of the confusion matrix, as rows of (true class, predicted class, count)."""
    cells, counts = (labels * num_classes + predicted).unique(return_counts=True)
    return torch.stack([cells // num_classes, cells % num_classes, counts], dim=1)
