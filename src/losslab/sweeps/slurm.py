"""`hydra/launcher=submitit_slurm` and `submitit_local`: that plugin's settings, handed to submitit directly.

The plugin itself gives up on all jobs when one ends badly, cancels none, and submits a round as one array.
"""

import getpass
import os
import pickle
import re
import subprocess
import time
import uuid
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, cast

import submitit
from filelock import FileLock, Timeout
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import OmegaConf

from losslab import interrupts
from losslab.config.schema import RunSettings, TrainerSettings, check
from losslab.errors import UserError
from losslab.records.trial import Failure
from losslab.storage.atomic import atomic_path, write_text
from losslab.sweeps.launcher import Launcher, Origin
from losslab.sweeps.machine import divide
from losslab.sweeps.pool import OnMessage
from losslab.trials.hardware import Hardware, gpu_count
from losslab.trials.job import Ended, Job

MAX_ARRAY = 1000
SLOWEST_POLL_SECONDS = 30


@dataclass(frozen=True)
class _Task(submitit.helpers.Checkpointable):
    origin: Origin
    job: Job
    ending: Path

    def __call__(self) -> None:
        """Each of the job's tasks stands for one node."""
        here, nodes = submitit.JobEnvironment(), self.job.config["trainer"]["num_nodes"]
        port = 20_000 + zlib.crc32(str(here.job_id).encode()) % 10_000
        first = here.hostnames[0] if here.num_nodes > 1 else "127.0.0.1"
        os.environ.update(NODE_RANK=str(here.global_rank), MASTER_ADDR=first, MASTER_PORT=str(port))
        if here.num_tasks == nodes:
            ended = self.origin.run(self.job)
        else:
            message = (
                f"trainer.num_nodes={nodes}, but the job has {here.num_tasks} tasks. It needs one per node."
            )
            ended = Ended("failed", failure=Failure(message))
        if ended.state != "helped" and (here.global_rank == 0 or ended.failure):
            with atomic_path(self.ending) as partial:
                partial.write_bytes(pickle.dumps(ended))


@dataclass(frozen=True)
class _Queued:
    """Stored as a ticket, from which a repeated command learns that the trial is in the queue already."""

    job_id: str
    owner: str  # names the lock that the sweep which submitted it holds while it lives


class SlurmJobs(Launcher):
    cluster = "slurm"

    def hardware(self, trainer: TrainerSettings) -> Hardware:
        """The nodes cannot be asked. They are taken to have bf16."""
        devices = trainer.devices
        if devices == "auto":
            devices = self.config.hydra.launcher.gpus_per_node or 1
        count = len(devices) if isinstance(devices, list) else devices
        return Hardware(
            processes=count, nodes=trainer.num_nodes, precision=trainer.precision.replace("auto", "bf16")
        )

    def run(self, jobs: Sequence[Job], on_message: OnMessage) -> list[Ended]:
        (self.folder / "queue").mkdir(parents=True, exist_ok=True)
        self._owner = uuid.uuid4().hex
        waiting, endings, pause = deque(range(len(jobs))), {}, 0.5
        queued: dict[int, _Queued] = {}
        gone: set[int] = set()
        with FileLock(self._owner_lock(self._owner)):
            try:
                while waiting or queued:
                    if waiting and (room := self._room(len(queued), jobs)):
                        batch = {
                            index: jobs[index]
                            for index in (waiting.popleft() for _ in range(min(room, len(waiting))))
                        }
                        self._submit(batch, queued)
                    time.sleep(pause := min(1.05 * pause, SLOWEST_POLL_SECONDS))
                    interrupts.check()
                    alive = self._alive()
                    for index, ticket in list(queued.items()):
                        ending = self._path(jobs[index], "ended")
                        # A shared file system may show a job's last file only some time after its end.
                        if ending.exists() or index in gone:
                            endings[index] = (
                                pickle.loads(ending.read_bytes()) if ending.exists() else Ended("cancelled")
                            )
                            del queued[index]
                            on_message(index, endings[index])
                        elif alive is not None and ticket.job_id not in alive:
                            gone.add(index)
            finally:
                self._cancel([each.job_id for each in queued.values() if not self._is_anothers(each)])
        return [endings[index] for index in range(len(jobs))]

    def _path(self, job: Job, kind: str) -> Path:
        assert job.planned
        return self.folder / "queue" / f"{job.planned.folder.name}-{job.until or 'end'}.{kind}"

    def _owner_lock(self, owner: str) -> Path:
        return self.folder / "queue" / f"{owner}.lock"

    def _is_anothers(self, ticket: _Queued) -> bool:
        if ticket.owner == self._owner:
            return False
        with suppress(Timeout), FileLock(self._owner_lock(ticket.owner), blocking=False):
            return False
        return True

    def _submit(self, jobs: dict[int, Job], queued: dict[int, _Queued]) -> None:
        with FileLock(self.folder / "queue" / "lock"), interrupts.deferred():
            if (alive := self._alive()) is None:
                raise UserError("squeue does not answer. Is this a Slurm cluster's login node?")
            new = {}
            for index, job in jobs.items():
                ticket = self._path(job, "job")
                words = ticket.read_text().split() if ticket.exists() else []
                if len(words) == 2 and words[0] in alive and not self._path(job, "ended").exists():
                    queued[index] = _Queued(*words)
                else:
                    self._path(job, "ended").unlink(missing_ok=True)
                    new[index] = _Task(Origin(), job, self._path(job, "ended"))
            try:
                submitted = self._start(list(new.values())) if new else []
            except Exception as error:
                raise self.refusal(error) from error
            for index, each in zip(new, submitted, strict=True):
                queued[index] = _Queued(each.job_id, self._owner)
                write_text(self._path(jobs[index], "job"), f"{each.job_id} {self._owner}")

    def _start(self, tasks: list[_Task]) -> list[submitit.Job]:
        given = cast(dict[str, Any], OmegaConf.to_container(self.config.hydra.launcher, resolve=True))
        shared = {each.name for each in fields(BaseQueueConf)}
        given = {
            key if key in shared else f"{self.cluster}_{key}": value
            for key, value in given.items()
            if key != "_target_"
        }
        opening = {key: given.pop(key) for key in ["slurm_max_num_timeout"] if key in given}
        executor = submitit.AutoExecutor(given.pop("submitit_folder"), self.cluster, **opening)
        executor.update_parameters(**given)
        return executor.submit_array(tasks)

    def _room(self, queued: int, jobs: Sequence[Job]) -> int:
        """One array at a time, so that `array_parallelism` holds for the whole sweep."""
        if queued:
            return 0
        limit = re.search(r"MaxArraySize\s*=\s*(\d+)", _output("scontrol", "show", "config") or "")
        return max(1, min(MAX_ARRAY, int(limit[1]))) if limit else MAX_ARRAY

    def _alive(self) -> set[str] | None:
        """None if the controller does not answer. submitit asks sacct, which needs Slurm's accounting."""
        listed = _output(
            "squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={getpass.getuser()}"
        )
        return None if listed is None else set(listed.split())

    def _cancel(self, job_ids: list[str]) -> None:
        if job_ids:
            _output("scancel", *job_ids)


class LocalJobs(SlurmJobs):
    """The same path without a cluster."""

    cluster = "local"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._jobs: dict[str, submitit.Job] = {}

    def hardware(self, trainer: TrainerSettings) -> Hardware:
        if gpu_count(trainer):
            raise UserError(
                "hydra/launcher=submitit_local cannot share out this machine's GPUs. Leave it out, and the "
                "sweep uses them all; or set trainer.accelerator=cpu."
            )
        return Hardware.of(trainer)

    def _room(self, queued: int, jobs: Sequence[Job]) -> int:
        return len(divide([check(RunSettings, jobs[0].config)], len(jobs))) - queued

    def _start(self, tasks: list[_Task]) -> list[submitit.Job]:
        started = super()._start(tasks)
        self._jobs |= {job.job_id: job for job in started}
        return started

    def _alive(self) -> set[str]:
        self._jobs = {
            job_id: job for job_id, job in self._jobs.items() if job.state in ("RUNNING", "PENDING")
        }
        return set(self._jobs)

    def _cancel(self, job_ids: list[str]) -> None:
        for job_id in self._alive().intersection(job_ids):
            self._jobs[job_id].cancel()


def _output(*command: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    return None
