"""Scoring a finished model on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from losslab.metrics.scores import Scores, details, score
from losslab.models.classifier import Classifier
from losslab.storage.atomic import write_json
from losslab.storage.predictions import write_predictions


@dataclass(frozen=True)
class Tested:
    scores: Scores
    details: dict[str, Any]
    labels: list[int]
    predicted: list[int]
    confidence: list[float]

    @classmethod
    @torch.no_grad()
    def of(cls, model: Classifier, embedding: Tensor, labels: Tensor, temperature: float) -> "Tested":
        logits, labels = model.classify(embedding), labels.to(embedding.device)
        return cls(
            score(embedding, logits, labels, temperature),
            details(logits.cpu(), labels.cpu(), temperature),
            labels.tolist(),
            logits.argmax(1).tolist(),
            (logits / temperature).softmax(1).amax(1).tolist(),
        )

    def write(self, folder: Path, ids: Sequence[str], classes: Sequence[str]) -> None:
        labels, predicted = ([classes[index] for index in column] for column in (self.labels, self.predicted))
        write_predictions(folder / "predictions.csv", ids, labels, predicted, self.confidence)
        write_json(folder / "details.json", self.details)
