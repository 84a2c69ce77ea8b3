"""From a model and a split's images to its scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from losslab.metrics.calibration import fit_temperature
from losslab.metrics.scores import BLOCK_CELLS, answer, score
from losslab.models.classifier import Head
from losslab.records.images import Answers
from losslab.records.trial import Scores
from losslab.training.gather import Embedded


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    temperature: float
    answers: Answers
    places: np.ndarray  # of the answers' images in their split

    @classmethod
    @torch.no_grad()
    def of(cls, embedded: Embedded, head: Head, temperature: float | None = None) -> "Evaluation":
        """Without a temperature, one is fitted: on evenly spread images, if all their logits are too many."""
        embedding, labels, places = embedded
        if temperature is None:
            step = 1 + len(labels) * head.out_features // BLOCK_CELLS
            temperature = fit_temperature(head(embedding[::step]), labels[::step])
        answers = answer(embedding, head, labels, temperature)
        return cls(score(answers), temperature, answers, places)


def evaluation_batch_size(input_size: int, *, on_gpu: bool) -> int:
    return min(1024, max(2, (2**20 if on_gpu else 2**18) // input_size**2))


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Neither autocast nor TF32."""
    with (
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(
            enabled=True, deterministic=torch.backends.cudnn.deterministic, allow_tf32=False
        ),
    ):
        yield
