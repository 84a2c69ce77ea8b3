"""The callback that keeps a trial's record: its history, its best weights and its checkpoint."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from torch import Tensor

from losslab import interrupts
from losslab.data.parallel import cores
from losslab.records.files import CHECKPOINT
from losslab.records.ranking import best_epoch
from losslab.records.trial import Epoch, Scores, Trial, write_history, write_trial
from losslab.scoreboard import METRICS
from losslab.trials.checkpoint import CheckpointWriter
from losslab.trials.job import EpochEnded, Send, Stepped

GPU_CHECKPOINT_SECONDS = 20  # a GPU can train an epoch in less time than a checkpoint takes to write


class Recorder(Checkpoint):
    """As a Checkpoint it runs last, and so knows whether another callback has stopped the training.

    Every rank has one, and the one that `leads` writes. With `until`, training pauses after that epoch.
    """

    def __init__(
        self,
        trial: Trial,
        send: Send,
        on_start: Callable[[], None],
        *,
        leads: bool,
        until: int | None,
        pins_threads: bool,
    ) -> None:
        self.trial, self.send, self.leads, self.until = trial, send, leads, until
        self.on_start, self.pins_threads = on_start, pins_threads
        self.writer = CheckpointWriter(trial.folder / CHECKPOINT)
        self.history: list[Epoch] = []
        self.best_weights: dict[str, Tensor] = {}
        self._began = self._saved = time.perf_counter()

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": list(map(asdict, self.history)),
            "best_weights": self.best_weights,
            "seconds": time.perf_counter() - self._began,
            "threads": torch.get_num_threads(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = [Epoch(**each) for each in state_dict["history"]]
        self.best_weights = state_dict["best_weights"]
        self._began -= state_dict["seconds"]
        if self.pins_threads:  # sums round differently with another number, and a resume should be exact
            torch.set_num_threads(min(state_dict["threads"], cores()))

    def update(self, **fields: Any) -> None:
        """Write result.json with these fields, and with what follows from the history."""
        best = best_epoch(self.history, self.trial.select) if self.history else None
        timings = {
            "train": sum(each.train_seconds for each in self.history),
            "validation": sum(each.val_seconds for each in self.history),
            "total": time.perf_counter() - self._began,
        }
        trial = replace(
            self.trial,
            epochs=len(self.history),
            best_epoch=best.epoch if best else None,
            timings={key: round(seconds, 3) for key, seconds in timings.items()},
            val=best.val if best else None,
        )
        trial = replace(trial, **fields)
        if self.leads:
            write_trial(trial)
        self.trial = trial

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.on_start()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._epoch_began = time.perf_counter()
        self._scores: Scores = dict.fromkeys(METRICS)
        self._validated_weights: dict[str, Tensor] = {}

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._rate = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        interrupts.check()
        self.writer.check()
        self.send(Stepped(trainer.current_epoch + (batch_idx + 1) / trainer.num_training_batches))
        # However training ends, its last weights are validated.
        trainer.should_stop |= trainer.global_step == trainer.max_steps
        if self._is_last_epoch(trainer):
            trainer.check_val_every_n_epoch = 1
        if pl_module.device.type == "cuda" and trainer.is_last_batch:
            torch.cuda.synchronize()
        self._trained = time.perf_counter()

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        # Now, since a callback may have swapped other weights in, which are gone once the score is known.
        if batch_idx == 0 and not trainer.sanity_checking:
            self._validated_weights = {key: value.clone() for key, value in pl_module.state_dict().items()}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._scores = pl_module.evaluation.scores

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epoch = Epoch(
            epoch=trainer.current_epoch + 1,
            train_loss=trainer.callback_metrics["train/loss"].item(),
            val=self._scores,
            lr=None if self._rate is None else float(self._rate),
            train_seconds=round(self._trained - self._epoch_began, 4),
            val_seconds=round(time.perf_counter() - self._trained, 4),
        )
        self.history.append(epoch)
        if self._validated_weights and best_epoch(self.history, self.trial.select) is epoch:
            self.best_weights = self._validated_weights
        self._validated_weights = {}
        own = {
            "train/lr": epoch.lr,
            "time/train_seconds": epoch.train_seconds,
            "time/val_seconds": epoch.val_seconds,
        }
        pl_module.log_dict({key: value for key, value in own.items() if value is not None}, sync_dist=True)

        goes_on = not self._is_last_epoch(trainer)  # otherwise the finished model takes a checkpoint's place
        pauses = goes_on and self.until is not None and epoch.epoch >= self.until
        due = pl_module.device.type != "cuda" or time.perf_counter() > self._saved + GPU_CHECKPOINT_SECONDS
        if pauses or (goes_on and trainer.strategy.broadcast(due)):
            trainer.save_checkpoint(self.writer.background_path, weights_only=False)
            self._saved = time.perf_counter()
        if self.leads:
            write_history(self.trial.folder, self.history)
        if pauses:
            trainer.fit_loop.max_epochs = epoch.epoch
            self.update(status="interrupted", stopped=True)
        else:
            self.update()
        self.send(EpochEnded(epoch))

    @staticmethod
    def _is_last_epoch(trainer: Trainer) -> bool:
        done = trainer.current_epoch + 1
        stops = trainer.should_stop and done >= (trainer.min_epochs or 0)
        return stops or done == trainer.max_epochs or trainer.global_step == trainer.max_steps
