"""Scoring the model as it stands, whichever loss trained it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from losslab.data.dataset import Dataset, Split
from losslab.errors import UserError
from losslab.metrics.calibration import fit_temperature
from losslab.metrics.scores import Scores, score
from losslab.models.classifier import Classifier
from losslab.training.evaluation import embed_split
from losslab.training.probe import fit_head, spread_rows

EPOCH_PROBE_IMAGES, PER_CLASS = 1000, 20
FINAL_PROBE_IMAGES = 50_000


class DivergedError(UserError):
    def __init__(self, epoch: int, what: str) -> None:
        super().__init__(
            f"Training diverged at epoch {epoch}: {what} no longer finite. "
            "Lower optimizer.lr, or set trainer.gradient_clip_val."
        )


@dataclass(frozen=True)
class Validator:
    model: Classifier
    dataset: Dataset
    fits_head: bool

    def __call__(self, epoch: int, *, bf16: bool = False, final: bool = False) -> tuple[Scores, float]:
        """Validation scores and the temperature. Every rank calls this, except for the `final` one."""
        model, train, val = self.model, self.dataset.train, self.dataset.val
        if dist.is_initialized() and not final:
            for buffer in model.buffers():  # on a CPU, each rank has BatchNorm statistics of its own
                dist.broadcast(buffer, 0)

        def embed(split: Split, rows: np.ndarray) -> tuple[Tensor, Tensor]:
            def read(start: int, stop: int) -> np.ndarray:
                if len(rows) == len(split):
                    return split.read(start, stop)
                return np.concatenate([split.read(row, row + 1) for row in rows[start:stop]])

            embedding = embed_split(model, read, len(rows), bf16=bf16, shared=not final)
            if not embedding.isfinite().all():
                raise DivergedError(epoch, "the embeddings are")
            return embedding, torch.from_numpy(split.labels[rows]).to(embedding.device)

        if self.fits_head:
            limit = max(
                FINAL_PROBE_IMAGES if final else EPOCH_PROBE_IMAGES, PER_CLASS * len(self.dataset.classes)
            )
            fit_head(model.head, *embed(train, spread_rows(train.labels, limit)))
        embedding, labels = embed(val, np.arange(len(val)))
        with torch.no_grad():
            logits = model.classify(embedding)
        if not logits.isfinite().all():
            raise DivergedError(epoch, "the logits are")
        temperature = fit_temperature(logits, labels)
        return score(embedding, logits, labels, temperature), temperature
