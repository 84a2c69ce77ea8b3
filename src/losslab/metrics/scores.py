"""Every metric of one split, as plain numbers."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from losslab.metrics.calibration import calibration_scores, reliability
from losslab.metrics.classification import class_scores, confusion_cells, per_class_scores
from losslab.metrics.clustering import cluster_scores
from losslab.metrics.retrieval import recall_scores
from losslab.scoreboard import METRICS

Scores = dict[str, float | None]


def score(embedding: Tensor, logits: Tensor, labels: Tensor, temperature: float) -> Scores:
    """From embedding [N, D], logits [N, K] and labels [N]. A metric is None where it is undefined."""
    with torch.autocast(logits.device.type, enabled=False):
        logits, unit = logits.float(), F.normalize(embedding.float())
        scaled = calibration_scores(logits / temperature, labels)
        values = {
            **class_scores(logits.argmax(1), labels, logits.shape[1]),
            **calibration_scores(logits, labels),
            **{f"{key}_scaled": value for key, value in scaled.items()},
            **cluster_scores(unit, labels),
            **recall_scores(unit, labels),
        }
    return {key: _plain(values[key].item()) if key in values else None for key in METRICS}


def details(logits: Tensor, labels: Tensor, temperature: float) -> dict[str, Any]:
    """Per-class scores, the confusion matrix, and reliability before and after temperature scaling."""
    arguments = (logits.argmax(1), labels, logits.shape[1])
    return {
        "per_class": _lists(per_class_scores(*arguments)),
        "confusion": confusion_cells(*arguments).tolist(),
        "reliability": {
            "raw": _lists(reliability(logits, labels)),
            "scaled": _lists(reliability(logits / temperature, labels)),
        },
    }


def _plain(value: float) -> float | None:
    return round(value, 8) if math.isfinite(value) else None


def _lists(columns: dict[str, Tensor]) -> dict[str, list[float | None]]:
    return {key: [_plain(value) for value in column.tolist()] for key, column in columns.items()}
