"""`logger=wandb`: a WandbLogger that never prompts, and cannot hang or fail a trial."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.utilities import rank_zero_only

from losslab.errors import notice
from losslab.records.trial import Trial
from losslab.tracking.destination import Destination

RETRY_SECONDS = 600.0  # how long a worker does without W&B after a failure, so that each trial need not wait
# Some of the client's waits have no limit. They get this many times logger.timeout, and some more.
PATIENCE, SPARE_SECONDS = 3, 10

Result = TypeVar("Result")


class _Client:
    """What this process's trials share."""

    down_until = 0.0
    told_how_to_sync = False

    @classmethod
    def attempt(cls, to: Destination, output_dir: Path, action: Callable[[], Result]) -> Result | None:
        """The action's result, or None after a line that says why there is none."""
        if time.monotonic() < cls.down_until or (to.mode or os.environ.get("WANDB_MODE")) == "disabled":
            return None
        outcome: Future[Result] = Future()

        def work() -> None:
            try:
                outcome.set_result(action())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            return outcome.result(PATIENCE * to.timeout + SPARE_SECONDS)
        except Exception as error:
            from losslab.tracking.runs import in_brief

            cls.down_until = time.monotonic() + RETRY_SECONDS
            notice(
                f"W&B: {in_brief(error)}. Going on without it. To upload later: losslab dashboard "
                f"{output_dir}"
            )
            return None


class TrialLogger(WandbLogger):
    """One run for each trial, between `start` and `finish`. `settings` are the fields of `Destination`."""

    def __init__(self, **settings: Any) -> None:
        self.destination = Destination.checked(settings)
        idle: Any = DummyLogger().experiment  # takes whatever callbacks log while there is no run
        super().__init__(project=self.destination.project, experiment=idle)
        self._open, self._logged = False, 0

    def start(self, trial: Trial) -> str | None:
        """Gives the run's id, which is a new one if the trial's run was deleted."""
        from losslab.tracking import runs

        self._output_dir = trial.folder.parent
        if not (opened := self._attempt(lambda: runs.open_trial(self.destination, trial))):
            return trial.run_id
        run, self._logged = opened
        self._experiment, self._open = run, True
        if not run.offline:
            notice(f"W&B: {run.url}")
        elif not _Client.told_how_to_sync:
            _Client.told_how_to_sync = True
            asked = self.destination.mode == "offline" or os.environ.get("WANDB_MODE") == "offline"
            opening = "logging offline" if asked else "no API key; logging offline"
            notice(f"W&B: {opening}. To upload: {runs.sync_command(self._output_dir)}")
        return run.id

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Epochs count from 1, as in history.csv. A resumed run may have some of them already."""
        epoch = int(metrics.get("epoch", self._logged)) + 1
        if self._open and epoch > self._logged and not any(key.startswith("test/") for key in metrics):
            done = {"epochs_logged": epoch} if "train/loss" in metrics else {}
            self._attempt(lambda: WandbLogger.log_metrics(self, {**metrics, "epoch": epoch, **done}, step))

    def finish(self, trial: Trial) -> None:
        from losslab.tracking import runs

        if self._open:
            self._attempt(lambda: runs.close_trial(self.experiment, trial))

    def _attempt(self, action: Callable[[], Result]) -> Result | None:
        return _Client.attempt(self.destination, self._output_dir, action)


def log_study(block: Mapping[str, Any], output_dir: Path) -> None:
    """The summary run, if the `logger` block is that of logger=wandb."""
    if block.get("_target_") == f"{__name__}.{TrialLogger.__name__}":
        from losslab.tracking import runs

        to = Destination.of(block)
        _Client.attempt(to, output_dir, lambda: runs.log_summary(to, output_dir))
