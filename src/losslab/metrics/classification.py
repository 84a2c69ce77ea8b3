"""Scores of predicted classes."""

import torch
from torch import Tensor
from torchmetrics.functional.classification import (
    multiclass_accuracy,
    multiclass_cohen_kappa,
    multiclass_f1_score,
    multiclass_stat_scores,
)


def class_scores(predicted: Tensor, labels: Tensor, num_classes: int) -> dict[str, Tensor]:
    """Macro-F1 averages over the classes that occur or are predicted, as scikit-learn's does."""
    # Renumbered to the classes in play, because torchmetrics builds a K x K table for these.
    present, (predicted, labels) = torch.stack([predicted, labels]).unique(return_inverse=True)
    arguments = (predicted, labels, max(2, min(num_classes, len(present))))
    return {
        "accuracy": multiclass_accuracy(*arguments, average="micro", validate_args=False),
        "f1": multiclass_f1_score(*arguments, average="macro", validate_args=False),
        "kappa": multiclass_cohen_kappa(*arguments, validate_args=False),
    }


def per_class_scores(predicted: Tensor, labels: Tensor, num_classes: int) -> dict[str, Tensor]:
    """One value per class; NaN where it is 0/0."""
    hits, false_alarms, _, misses, support = multiclass_stat_scores(
        predicted, labels, num_classes, average=None
    ).T
    return {
        "precision": hits / (hits + false_alarms),
        "recall": hits / support,
        "f1": 2 * hits / (2 * hits + false_alarms + misses),
        "support": support,
    }


def confusion_cells(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """The non-zero cells of the confusion matrix, as rows of (true class, predicted class, count)."""
    cells, counts = (labels * num_classes + predicted).unique(return_counts=True)
    return torch.stack([cells // num_classes, cells % num_classes, counts], dim=1)
