"""Training on all the labelled images, up to an epoch that earlier trials chose."""

import shutil
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from losslab.models.stored import save_model
from losslab.trials.job import Refit
from losslab.trials.session import Session


class RefitSession(Session):
    """Its folder serves only to resume from, and goes once the model is written."""

    def _callbacks(self) -> list[Callback]:
        assert self.job.refit
        self.replay = _Replay(self.job.refit)
        kept = [each for each in super()._callbacks() if not isinstance(each, EarlyStopping | Checkpoint)]
        return [*kept, self.replay]

    def _finish(self) -> None:
        module, refit, trained = self.module, self.replay.refit, self.data.dataset.train.digests
        if self.leads:
            module.load_state_dict(self.replay.weights)
            card = self._card(refit.temperature, seen=trained, tested=trained[:0])
            save_model(refit.out, module.model.whole, module.objective.state_dict(), card, alone=True)
            shutil.rmtree(self.recorder.trial.folder)


class _Replay(Callback):
    """Takes the place of every decision that validation scores made."""

    def __init__(self, refit: Refit) -> None:
        self.refit = refit
        self.weights: dict[str, Tensor] = {}

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        rate = self.refit.rates[min(trainer.current_epoch, self.refit.epoch - 1)]
        if rate and isinstance(pl_module.lr_schedulers(), ReduceLROnPlateau):
            groups = trainer.optimizers[0].param_groups
            factor = rate / groups[0]["lr"]
            for group in groups:
                group["lr"] *= factor

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx + 1 == trainer.num_training_batches and trainer.current_epoch + 1 >= self.refit.epoch:
            trainer.should_stop = True

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0:  # by now weights are averaged, and the classifier is fitted
            self.weights = {key: value.clone() for key, value in pl_module.state_dict().items()}
