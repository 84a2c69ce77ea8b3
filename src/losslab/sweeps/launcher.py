"""Running jobs through `hydra/launcher`. Jobs travel as resolved configs, so editing conf/ changes none."""

import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from losslab import interrupts
from losslab.config.compose import Composer, escaped
from losslab.config.schema import TrainerSettings
from losslab.errors import UserError
from losslab.sweeps.pool import OnMessage, Pool, Slot
from losslab.trials.hardware import Hardware
from losslab.trials.job import Ended, Job


@dataclass(frozen=True)
class Origin:
    """Where a sweep was typed, so that its relative paths and its modules are found wherever a job runs."""

    directory: Path = field(default_factory=Path.cwd)
    import_path: list[str] = field(default_factory=lambda: [str(Path(path).absolute()) for path in sys.path])

    def run(self, job: Job) -> Ended:
        """The trial gets a process of its own, so that a crash is an ending too."""
        os.chdir(self.directory)
        sys.path.extend(path for path in self.import_path if path not in sys.path)
        if threading.current_thread() is threading.main_thread():
            interrupts.raise_on(signal.SIGTERM)
        try:
            with Pool([Slot()]) as pool:
                return pool.run([job], lambda index, message: None)[0]
        except interrupts.Interrupted as interrupted:
            sys.exit(interrupted.exit_status)  # with no result, since Slurm may requeue the job


class Launcher:
    """Any of Hydra's launcher plugins, such as joblib's."""

    def __init__(self, composer: Composer, config: DictConfig, folder: Path) -> None:
        self.composer, self.config, self.folder = composer, config, folder

    def hardware(self, trainer: TrainerSettings) -> Hardware:
        return Hardware.of(trainer)

    def run(self, jobs: Sequence[Job], on_message: OnMessage) -> list[Ended]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            for index, job in enumerate(jobs):  # a file each, since the task is sent along with every job
                Path(scratch, str(index)).write_bytes(pickle.dumps(job))
            HydraConfig.instance().set_config(self.config)
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=HydraContext(self.composer.loader, Callbacks(self.config)),
                task_function=_PluginTask(Origin(), Path(scratch)),
                config=self.config,
            )
            overrides = list(self.config.hydra.overrides.task)
            try:
                endings = [each.return_value for each in launcher.launch([overrides] * len(jobs), 0)]
            except Exception as error:
                raise self.refusal(error) from error
        for index, ended in enumerate(endings):
            on_message(index, ended)
        return endings

    def refusal(self, error: Exception) -> UserError:
        name = self.config.hydra.runtime.choices["hydra/launcher"]
        return UserError(
            f"hydra/launcher={name} failed: {str(error).strip()[:1500]}\nThe same command continues the "
            "sweep."
        )


@dataclass(frozen=True)
class _PluginTask:
    origin: Origin
    jobs: Path

    def __call__(self, config: DictConfig) -> Ended:
        return self.origin.run(pickle.loads((self.jobs / str(HydraConfig.get().job.num)).read_bytes()))


def chosen_launcher(composer: Composer, overrides: Sequence[str], output_dir: Path) -> Launcher | None:
    kept = [each for each in overrides if each.lstrip("+~").startswith(("hydra.", "hydra/", "experiment="))]
    kept = [each for each in kept if not composer.parse(each).is_sweep_override()]
    config = composer.load(kept, RunMode.MULTIRUN)
    config.output_dir = escaped(str(output_dir))
    config.hydra.sweep.dir = escaped(str(folder := output_dir / ".launcher"))
    kind = config.hydra.launcher._target_
    if kind.startswith("hydra_plugins.hydra_submitit_launcher."):
        from losslab.sweeps.slurm import LocalJobs, SlurmJobs

        return (SlurmJobs if kind.endswith(".SlurmLauncher") else LocalJobs)(composer, config, folder)
    return None if kind.endswith(".BasicLauncher") else Launcher(composer, config, folder)
