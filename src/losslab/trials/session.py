"""Training a trial from wherever its folder says that it stands."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from losslab.data.parallel import cores
from losslab.tracking.tracker import Tracker
from losslab.training.engine import fit
from losslab.training.epochs import EpochEnd, Progress, copied
from losslab.training.gather import world
from losslab.training.validation import Validator
from losslab.trials import hardware, interrupts
from losslab.trials.assemble import assemble
from losslab.trials.build import build
from losslab.trials.checkpoint import Background, load_checkpoint, save_checkpoint
from losslab.trials.failures import explain
from losslab.trials.finish import finish
from losslab.trials.folder import CHECKPOINT
from losslab.trials.record import Record
from losslab.trials.trial import News, Outcome, Started, Trial

Notify = Callable[[News], None]


class Session:
    """Every rank has one. Rank 0, the leader, alone writes to the folder."""

    def __init__(self, trial: Trial, folder: Path, device: torch.device, notify: Notify) -> None:
        self.trial, self.folder, self.notify = trial, folder, notify
        self._began = time.perf_counter()
        checkpoint = load_checkpoint(folder / CHECKPOINT)
        if checkpoint and trial.config["trainer"]["threads"] is None:
            # Sums round differently with another number of threads, and a resume should be exact.
            torch.set_num_threads(min(checkpoint["threads"], cores()))
        self.module = module = assemble(trial.config, device, trial.identity["precision"])
        self.validate = Validator(module.model, module.data.dataset, not module.objective.reads_logits)
        self.progress = Progress()
        if checkpoint:
            module.load_state_dict(checkpoint["state_dict"])
            module.optimizer_state = checkpoint["optimizer"]
            module.start_epoch_at(checkpoint["epoch"])
            self.progress = Progress(
                checkpoint["history"], checkpoint["best_epoch"], checkpoint["best_state_dict"]
            )
            self._began -= checkpoint["seconds"]
        self.leads = world()[0] == 0
        self.tracker: Tracker = build(trial.config["logger"], "logger")
        self.record, self.writer = Record(trial, folder), Background()

    def run(self, until: int | None, gpus: tuple[int, ...]) -> Outcome:
        if not self.leads:
            self._fit(until, gpus)
            return Outcome("helped")
        record, details = self.record, None
        self._begin()
        try:
            try:
                self._fit(until, gpus)
                self.writer.check(wait=True)
            finally:
                self.writer.close()  # however training ends, an epoch that is done reaches the disk
            if self.module.epoch < self.module.recipe.epochs:
                record.update(status="interrupted", stopped=True)
            else:
                fields, details = finish(self.module, self.validate, self.progress, self.trial, self.folder)
                record.add_epochs(self.progress.history, self.progress.best_epoch, self._seconds())
                record.update(status="finished", **fields)  # last, so that no other file can be missing
                (self.folder / CHECKPOINT).unlink(missing_ok=True)
        except Exception as error:
            record.abandon("failed", *explain(error))
            raise
        except BaseException:
            record.abandon("interrupted")
            raise
        finally:
            self.tracker.finish(record.result, details)
        state = "stopped" if record.result["stopped"] else "finished"
        return Outcome(state, self.trial.folder, record.result, self.progress.history)

    def _begin(self) -> None:
        module, config, dataset = self.module, self.trial.config, self.validate.dataset
        self.record.begin(
            samples={"train": len(dataset.train), "val": len(dataset.val), "test": len(dataset.test)},
            classes=dataset.classes,
            class_counts=dataset.class_counts,
            classifier="fitted" if self.validate.fits_head else "trained",
            device=hardware.describe(module.data.device, world()[1]),
        )
        if self.progress.history:  # a kill may have come between last.ckpt and history.csv
            self.record.add_epochs(self.progress.history, self.progress.best_epoch, self._seconds())
        self.notify(Started(self.trial, self._header(), module.epoch))
        self.tracker.start(
            folder=self.folder,
            output_dir=self.trial.folder.parent,
            run_id=self.record.result["run_id"],
            name=self.trial.folder.name,
            config=config,
            history=list(self.progress.history),
        )

    def _header(self) -> list[str]:
        config, dataset, module = self.trial.config, self.validate.dataset, self.module
        shape = module.model.architecture
        weights = sum(weight.numel() for weight in module.model.parameters())
        loss = " ".join(
            f"{key.removeprefix('loss.')}={value}"
            for key, value in self.trial.settings.items()
            if key.startswith("loss.") and type(value) in (int, float) and "ignore_index" not in key
        )
        return [
            f"data    {dataset.name}: {len(dataset.classes):,} classes; {len(dataset.train):,} training, "
            f"{len(dataset.val):,} validation and {len(dataset.test):,} test images",
            *(f"        {note}" for note in dataset.notes),
            f"model   {config['model']['name']}: {shape.stem} stem, {shape.input_size} pixels, "
            f"{weights / 1e6:.1f} million weights",
            f"loss    {config['loss']['name']} {loss}".rstrip(),
            f"recipe  {config['optimizer']['name']} at {config['optimizer']['lr']:g}, "
            f"{config['scheduler']['name']}, {module.recipe.epochs} epochs, "
            f"batch {module.data.batch_size}, seed {config['seed']}",
            f"device  {self.record.result['device']}, {self.trial.identity['precision']}",
        ]

    def _fit(self, until: int | None, gpus: tuple[int, ...]) -> None:
        module, config = self.module, self.trial.config
        last = min(until or module.recipe.epochs, module.recipe.epochs)
        callback = EpochEnd(
            module,
            self.validate,
            self.progress,
            select=config["select"],
            on_step=self._step,
            on_epoch=self._epoch,
        )
        if last > module.epoch:
            fit(module, last - module.epoch, [callback], gpus=gpus, devices=config["trainer"]["devices"])
        if dist.is_initialized():
            dist.destroy_process_group()

    def _step(self, epochs_done: float) -> None:
        interrupts.check()
        self.writer.check()
        self.notify(epochs_done)

    def _epoch(self) -> None:
        if not self.leads:
            return
        module, progress = self.module, self.progress
        self.notify(progress.history[-1])
        self.tracker.log_epoch(progress.history[-1])
        if module.epoch == module.recipe.epochs:
            return  # the finished model takes this checkpoint's place
        self.writer.check(wait=True)  # before copying, so that one snapshot at a time is in memory
        is_best = progress.best_epoch == module.epoch
        state: dict[str, Any] = {
            "epoch": module.epoch,
            "state_dict": progress.best_weights if is_best else copied(dict(module.state_dict())),
            "optimizer": copied(module.optimizer.state_dict()["state"]),
            "history": list(progress.history),
            "best_epoch": progress.best_epoch,
            "best_state_dict": progress.best_weights,
            "seconds": self._seconds(),
            "threads": torch.get_num_threads(),
        }

        def write() -> None:
            save_checkpoint(self.folder / CHECKPOINT, state)
            self.record.add_epochs(state["history"], state["best_epoch"], state["seconds"])

        self.writer.start(write)

    def _seconds(self) -> float:
        return time.perf_counter() - self._began
