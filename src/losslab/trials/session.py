"""Training a trial from wherever its folder says that it stands, then scoring and storing it."""

import copy
import platform
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import WandbLogger
from torch.optim.swa_utils import update_bn

from losslab.config.schema import RunSettings, check
from losslab.data.settings import LOCATIONS
from losslab.data.streams import stream
from losslab.errors import UserError
from losslab.metrics.scores import details
from losslab.models.classifier import Classifier
from losslab.models.stored import ModelCard, save_model
from losslab.records import files
from losslab.records.images import ImageKeys, Predictions, write_details, write_images, write_predictions
from losslab.records.trial import Failure, Scores, Trial, write_config, write_trial
from losslab.tracking.logger import TrialLogger
from losslab.training.evaluation import Evaluation
from losslab.training.gather import world
from losslab.training.shortcuts import LateFreezing, ProgressiveResizing
from losslab.trials.assemble import assemble
from losslab.trials.checkpoint import resumable
from losslab.trials.hardware import Hardware
from losslab.trials.header import header
from losslab.trials.job import Job, Send, Started
from losslab.trials.recorder import Recorder
from losslab.trials.trainer import build_callbacks, build_loggers, build_trainer, synchronises_batchnorm

BATCHNORM_IMAGES = 300


class Session:
    """Every rank has one. Rank 0 alone writes to the folder. Making one checks every setting.

    Use it inside `lightning_state`.
    """

    def __init__(
        self,
        job: Job,
        trial: Trial,
        hardware: Hardware,
        send: Send,
        models: dict[str, Classifier] | None = None,
    ) -> None:
        self.job, self.hardware, self.send = job, hardware, send
        self.run = run = check(RunSettings, job.config)
        self.leads = world()[0] == 0
        self.recorder = Recorder(
            trial,
            send,
            self._begin,
            leads=self.leads,
            until=job.until,
            pins_threads=run.trainer.threads is None,
        )
        processes = trial.settings["trainer.devices"] * run.trainer.num_nodes
        self.module, self.data = assemble(
            run,
            on_gpu=hardware.accelerator == "cuda",
            processes=processes,
            sync_batchnorm=synchronises_batchnorm(run, hardware),
            cached=True,
            all_images=job.refit is not None,
            models=models,
        )
        self.loggers = build_loggers(run, trial.folder)
        callbacks = [*self._callbacks(), self.recorder]
        for callback in callbacks:
            if isinstance(callback, LateFreezing | ProgressiveResizing):
                callback.check(self.module)
        self.trainer = build_trainer(
            run, hardware, trial.folder, callbacks, self.loggers, self.recorder.writer
        )

    def _callbacks(self) -> list[Callback]:
        return build_callbacks(self.run)

    def train(self) -> Trial:
        recorder, folder = self.recorder, self.recorder.trial.folder
        checkpoint = [resumable(folder) if self.leads else None]
        if dist.is_initialized():
            dist.broadcast_object_list(checkpoint)
        from_scratch = self.module.fits_head and not (self.run.model.pretrained or self.run.model.weights)
        self._untrained = copy.deepcopy(self.module.state_dict()) if from_scratch else None
        try:
            try:
                self.trainer.fit(self.module, self.data, ckpt_path=checkpoint[0], weights_only=True)
                recorder.writer.check(wait=True)
            finally:
                recorder.writer.close()  # however training ends, an epoch that is done reaches the disk
            if not recorder.trial.stopped:
                self._finish()
        except BaseException as error:
            self._abandon(Failure.of(error) if isinstance(error, Exception) else None)
            raise
        finally:
            for logger in self.loggers if self.leads and not self.run.trainer.rehearses else ():
                if isinstance(logger, TrialLogger):
                    logger.finish(recorder.trial)
                elif isinstance(logger, WandbLogger):  # or the worker's next trial would join this run
                    logger.experiment.finish(int(not recorder.trial.settled or bool(recorder.trial.error)))
        return recorder.trial

    def _begin(self) -> None:
        """By now the checkpoint is restored."""
        recorder, dataset = self.recorder, self.data.dataset
        if self.leads:
            write_config(recorder.trial.folder, _with_absolute_paths(self.job.config))
        recorder.update(
            status="running",
            stopped=False,
            error=None,
            samples={"train": len(dataset.train), "val": len(dataset.val), "test": len(dataset.test)},
            classes=dataset.classes,
            class_counts=dataset.class_counts,
            classifier="fitted" if self.module.fits_head else "trained",
            device=self.hardware.describe(),
            versions=_versions(),
            command=list(self.job.command),
        )
        self.send(
            Started(recorder.trial, header(self.run, recorder.trial, self.module.model.whole, self.data))
        )
        for logger in self.trainer.loggers if self.leads else ():
            if isinstance(logger, TrialLogger):
                recorder.update(run_id=logger.start(recorder.trial))
            else:
                logger.log_hyperparams(self.job.config)

    def _finish(self) -> None:
        """The chosen epoch is scored in float32.

        result.json comes last, so that no other file can be missing.
        """
        module, folder = self.module, self.recorder.trial.folder
        if not self.recorder.best_weights:
            raise UserError("A callback or trainer.max_time stopped the training before its first step.")
        # Without the trial's callbacks, which would take it for one more epoch, or swap the weights again.
        scorer = build_trainer(self.run, self.hardware, folder, profiler=None, enable_checkpointing=False)
        untrained = self._score_untrained(scorer)
        module.load_state_dict(self.recorder.best_weights)
        scorer.validate(module, self.data, verbose=False)
        val = module.evaluation
        self.trainer.test(module, self.data, verbose=False)
        test = module.evaluation
        if not self.leads:
            return
        self._store(test)
        self.recorder.update(
            status="finished",
            val=val.scores,
            test=test.scores,
            untrained=untrained,
            temperature=test.temperature,
            samples=self.recorder.trial.samples | {"val": len(val.places), "test": len(test.places)},
            sizes={
                name: (folder / name).stat().st_size
                for name in files.ALL
                if name not in (files.RESULT, files.CHECKPOINT)
            },
        )
        (folder / files.CHECKPOINT).unlink(missing_ok=True)

    def _score_untrained(self, scorer: Trainer) -> Scores | None:
        """A fitted classifier scores well above chance on any network, so this is what training must beat."""
        if self._untrained is None:
            return None
        self.module.load_state_dict(self._untrained)
        train = self.data.dataset.train
        rows = stream("statistics").permutation(len(train))[:BATCHNORM_IMAGES]
        batches = (torch.from_numpy(train.read(each)) for each in np.array_split(rows, 1 + len(rows) // 100))
        device = scorer.strategy.root_device
        update_bn((each.permute(0, 3, 1, 2) for each in batches), self.module.to(device).model, device)
        scorer.validate(self.module, self.data, verbose=False)
        return self.module.evaluation.scores

    def _store(self, test: Evaluation) -> None:
        module, dataset, folder = self.module, self.data.dataset, self.recorder.trial.folder
        keys = ImageKeys(
            group=dataset.likeness.unit[dataset.test.rows[test.places]],
            test_hash=dataset.test.digests[test.places],
            val_hash=dataset.val.digests,
            train_hash=dataset.train.digests,
        )
        card = self._card(test.temperature, keys.seen, keys.test_hash)
        save_model(folder / files.MODEL, module.model.whole, module.objective.state_dict(), card)
        ids = [dataset.test.ids[place] for place in test.places.tolist()]
        write_predictions(folder, Predictions.of(test.answers, ids, dataset.classes))
        write_details(folder, details(test.answers, len(dataset.classes)))
        write_images(folder, test.answers, keys)

    def _card(self, temperature: float, seen: np.ndarray, tested: np.ndarray) -> ModelCard:
        dataset = self.data.dataset
        data = {key: value for key, value in self.run.data.items() if key not in ("_target_", *LOCATIONS)}
        return ModelCard(
            self.module.model.whole.architecture,
            dataset.classes,
            asdict(dataset.preprocessing),
            temperature,
            data | {"fingerprint": dataset.fingerprint},
            seen,
            tested,
        )

    def _abandon(self, failure: Failure | None) -> None:
        """Say why the trial ended early, unless it has finished or the disk has no room even for that."""
        if self.leads and (trial := self.recorder.trial).status != "finished":
            status: Any = "failed" if failure else "interrupted"
            self.recorder.trial = replace(trial, status=status, stopped=False, error=failure)
            with suppress(UserError):
                write_trial(self.recorder.trial)


def _with_absolute_paths(config: dict[str, Any]) -> dict[str, Any]:
    """So that `eval` finds the images from any directory."""
    paths = {key: config["data"].get(key) for key in LOCATIONS}
    absolute = {
        key: str(Path(path).expanduser().absolute()) for key, path in paths.items() if isinstance(path, str)
    }
    return config | {"data": config["data"] | absolute}


@cache
def _versions() -> dict[str, str]:
    names = ("losslab", "torch", "torchvision", "pytorch-lightning", "torchmetrics", "timm", "hydra-core")
    return {"python": platform.python_version()} | {name: version(name) for name in names}
