"""Running jobs through one of Hydra's launchers, such as submitit on a Slurm cluster."""

import os
import signal
import sys
import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from losslab.config.compose import Composer
from losslab.errors import UserError
from losslab.sweeps.pool import Listener, Pool, Slot
from losslab.trials import interrupts
from losslab.trials.trial import Job, Outcome


def is_hydras_own(override: str) -> bool:
    return override.lstrip("+~").startswith(("hydra.", "hydra/"))


class Launcher:
    """Jobs travel as resolved configs, so that editing conf/ cannot change one that waits in a queue."""

    def __init__(self, composer: Composer, config: DictConfig) -> None:
        self.composer, self.config = composer, config

    @classmethod
    def chosen(cls, composer: Composer, overrides: Sequence[str], output_dir: Path) -> "Launcher | None":
        kept = [
            each for each in overrides if is_hydras_own(each) or each.lstrip("+").startswith("experiment=")
        ]
        kept = [each for each in kept if not composer.parse(each).is_sweep_override()]
        config = composer.load([*kept, f"output_dir={output_dir}"], RunMode.MULTIRUN)
        return None if config.hydra.launcher._target_.endswith(".BasicLauncher") else cls(composer, config)

    def run(self, jobs: Sequence[Job], listen: Listener) -> list[Outcome]:
        if not jobs:
            return []
        HydraConfig.instance().set_config(self.config)
        context = HydraContext(config_loader=self.composer.loader, callbacks=Callbacks(self.config))
        task = _Task(list(jobs), [str(Path(path).absolute()) for path in sys.path])
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=self.config
        )
        # Each job is told apart by its number, so all have the same overrides.
        overrides = list(self.config.hydra.overrides.task)
        try:
            returns = launcher.launch([overrides] * len(jobs), initial_job_idx=0)
            outcomes: list[Outcome] = [each.return_value for each in returns]
        except Exception as error:
            raise UserError(
                f"hydra/launcher={self.config.hydra.runtime.choices['hydra/launcher']} failed: "
                f"{str(error).strip()[:1500]}\nThe same command continues the sweep."
            ) from error
        for index, outcome in enumerate(outcomes):
            listen(index, outcome)
        return outcomes


@dataclass
class _Task:
    jobs: list[Job]
    import_path: list[str]

    def __call__(self, config: DictConfig) -> Outcome:
        """Runs on the launcher's side. The trial gets a process of its own, so a crash is an outcome."""
        job = self.jobs[HydraConfig.get().job.num]
        sys.path.extend(path for path in self.import_path if path not in sys.path)
        if "SUBMITIT_EXECUTOR" in os.environ and (message := _join_nodes(job.config["trainer"]["num_nodes"])):
            return Outcome("failed", message=message)
        if threading.current_thread() is threading.main_thread():
            interrupts.raise_on(signal.SIGTERM)
        try:
            with Pool([Slot()]) as pool:
                return pool.run([job], lambda index, event: None)[0]
        except interrupts.Interrupted as interrupted:
            # Leaving no result tells submitit that the job is not over, should Slurm requeue it.
            sys.exit(interrupted.exit_status)


def _join_nodes(nodes: int) -> str | None:
    """Each of the job's tasks stands for one node. Gives a complaint if their numbers differ."""
    import submitit

    job = submitit.JobEnvironment()
    if job.num_tasks != nodes:
        return f"trainer.num_nodes={nodes}, but the job has {job.num_tasks} tasks. It needs one per node."
    port = 20_000 + zlib.crc32(str(job.job_id).encode()) % 10_000
    first = job.hostnames[0] if job.num_nodes > 1 else "127.0.0.1"
    os.environ.update(NODE_RANK=str(job.global_rank), MASTER_ADDR=first, MASTER_PORT=str(port))
    return None
