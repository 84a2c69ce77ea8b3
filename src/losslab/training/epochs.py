"""What follows each epoch: validation, choosing the best epoch, and a snapshot to resume from."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils._pytree import tree_map_only

from losslab.scoreboard import merit
from losslab.training.module import TrainingModule
from losslab.training.validation import DivergedError, Validator

Row = dict[str, Any]


@dataclass
class Progress:
    """The epochs done so far."""

    history: list[Row] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def copied(state: Any) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), state)


class EpochEnd(Callback):
    """Calls `on_step` with the number of epochs done, as a fraction, and `on_epoch` after each whole one."""

    def __init__(
        self,
        module: TrainingModule,
        validate: Validator,
        progress: Progress,
        *,
        select: str,
        on_step: Callable[[float], None],
        on_epoch: Callable[[], None],
    ) -> None:
        self.module, self.validate, self.progress, self.select = module, validate, progress, select
        self.on_step, self.on_epoch = on_step, on_epoch

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.on_step(self.module.epoch + (batch_idx + 1) / self.module.data.steps_per_epoch)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, progress, epoch = self.module, self.progress, self.module.epoch + 1
        loss = module.loss_sum.item() / module.data.steps_per_epoch  # the epoch's first wait for the device
        if not math.isfinite(loss):
            raise DivergedError(epoch, "the loss is")
        trained = time.perf_counter()
        scores, _ = self.validate(epoch, bf16=module.recipe.bf16)
        progress.history.append(
            {"epoch": epoch, "lr": module.rate, "train_loss": loss}
            | {f"val_{key}": value for key, value in scores.items()}
            | {"train_seconds": round(trained - self._began, 4)}
            | {"val_seconds": round(time.perf_counter() - trained, 4)}
        )
        # Among equals the later epoch wins: a small validation set stops telling them apart early.
        best = max(
            progress.history, key=lambda row: (merit(self.select, row[f"val_{self.select}"]), row["epoch"])
        )
        if best["epoch"] == epoch:
            progress.best_epoch, progress.best_weights = epoch, copied(dict(module.state_dict()))
        module.start_epoch_at(epoch)
        self.on_epoch()
