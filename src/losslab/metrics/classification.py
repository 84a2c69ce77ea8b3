"""Scores of predicted classes."""

import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_stat_scores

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


def class_scores(predicted: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Macro-F1 averages over the classes that occur or are predicted, as scikit-learn's does."""
    hits, claimed, support = _counts(predicted, labels, int(max(predicted.max(), labels.max())) + 1)
    accuracy, chance = hits.sum() / len(labels), claimed @ support / len(labels) ** 2
    return {
        "accuracy": accuracy,
        "f1": (2 * hits / (claimed + support)).nanmean(),
        "kappa": (accuracy - chance) / (1 - chance),
    }


def per_class_scores(predicted: Tensor, labels: Tensor, num_classes: int) -> dict[str, Tensor]:
    """One value per class; NaN where it is 0/0."""
    hits, claimed, support = _counts(predicted, labels, num_classes)
    f1 = 2 * hits / (claimed + support)
    return {"precision": hits / claimed, "recall": hits / support, "f1": f1, "support": support.long()}


def confusion_cells(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """The non-zero cells of the confusion matrix, as rows of (true class, predicted class, count)."""
    cells, counts = (labels * num_classes + predicted).unique(return_counts=True)
    return torch.stack([cells // num_classes, cells % num_classes, counts], dim=1)
