"""Every metric of one split: first each image's answer, then the scores that follow from those."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from losslab.metrics.calibration import calibration_error, reliability
from losslab.metrics.classification import (
    class_scores,
    compare_clusters,
    confusion_cells,
    per_class_scores,
    ranking_scores,
)
from losslab.metrics.kmeans import kmeans
from losslab.metrics.retrieval import neighbour_ranks
from losslab.records.images import NO_NEIGHBOUR, Answers, Bins, Details, PerClass
from losslab.records.trial import Scores
from losslab.scoreboard import METRICS, RECALL_AT

BLOCK_CELLS = 2**24  # logits that are held at a time
MAX_PROBABILITIES = 2**26  # images times classes


@torch.no_grad()
def answer(
    embedding: Tensor, classify: Callable[[Tensor], Tensor], labels: Tensor, temperature: float
) -> Answers:
    """From float32 embeddings [N, D], a function that turns some of them into logits, and labels [N]."""
    with torch.autocast(embedding.device.type, enabled=False):
        classes = classify(embedding[:1]).shape[1]
        rows, whole = max(1, BLOCK_CELLS // classes), len(labels) * classes <= MAX_PROBABILITIES
        blocks = [
            _from_logits(classify(block), truth, temperature, keep_probabilities=whole)
            for block, truth in zip(embedding.split(rows), labels.split(rows), strict=True)
        ]
        unit = F.normalize(embedding)
        columns = {key: torch.cat([block[key] for block in blocks]) for key in blocks[0]} | {
            "label": labels,
            "cluster": kmeans(unit, len(labels.unique())),
            "neighbour_rank": neighbour_ranks(unit, labels),
        }
    return Answers(**{key: column.cpu().numpy() for key, column in columns.items()})


def _from_logits(
    logits: Tensor, labels: Tensor, temperature: float, *, keep_probabilities: bool
) -> dict[str, Tensor]:
    probabilities = (logits / temperature).softmax(1)
    return {
        "predicted": logits.argmax(1),
        "label_rank": (logits >= logits.gather(1, labels[:, None])).sum(1) - 1,
        "confidence": logits.softmax(1).amax(1),
        "confidence_scaled": probabilities.amax(1),
        "nll": F.cross_entropy(logits, labels, reduction="none"),
        "nll_scaled": F.cross_entropy(logits / temperature, labels, reduction="none"),
    } | ({"probabilities": probabilities} if keep_probabilities else {})


def score(answers: Answers) -> Scores:
    """A metric is None where it is undefined."""
    each = _tensors(answers)
    labels, correct, ranks = each["label"], each["predicted"] == each["label"], each["neighbour_rank"]
    values = class_scores(each["predicted"], labels)
    values["top5"] = (each["label_rank"] < 5).double().mean()
    for suffix in ("", "_scaled"):
        values[f"nll{suffix}"] = each[f"nll{suffix}"].mean()
        values[f"ece{suffix}"] = calibration_error(each[f"confidence{suffix}"], correct)
    if len(labels.unique()) > 1:
        values |= compare_clusters(each["cluster"], labels)
        values |= ranking_scores(each["probabilities"], labels) if "probabilities" in each else {}
    if len(labels) > 1:
        values |= {f"recall@{k}": ((ranks < k) & (ranks != NO_NEIGHBOUR)).double().mean() for k in RECALL_AT}
    return {key: _plain(values[key].item()) if key in values else None for key in METRICS}


def details(answers: Answers, num_classes: int) -> Details:
    each = _tensors(answers)
    predicted, labels = each["predicted"], each["label"]
    return Details(
        PerClass(**_lists(per_class_scores(predicted, labels, num_classes))),
        confusion_cells(predicted, labels, num_classes).tolist(),
        {
            kind: Bins(**_lists(reliability(each[column], predicted == labels)))
            for kind, column in (("raw", "confidence"), ("scaled", "confidence_scaled"))
        },
    )


def _tensors(answers: Answers) -> dict[str, Tensor]:
    return {key: torch.from_numpy(column) for key, column in vars(answers).items() if column is not None}


def _plain(value: float) -> float | None:
    return round(value, 8) if math.isfinite(value) else None


def _lists(columns: dict[str, Tensor]) -> dict[str, list]:
    return {key: [_plain(value) for value in column.tolist()] for key, column in columns.items()}
