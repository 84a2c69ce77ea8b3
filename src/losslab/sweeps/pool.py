"""Running jobs on this machine, as many at once as it has room for."""

import math
import signal
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from pathlib import Path
from typing import Self

from losslab import interrupts
from losslab.config.schema import RunSettings, check
from losslab.errors import OUT_OF_MEMORY
from losslab.records.trial import Failure, Trial
from losslab.sweeps.processes import Worker, start_ranks, stop
from losslab.trials.folder import record_failure
from losslab.trials.hardware import processes
from losslab.trials.job import Ended, Job, Message, Started

OnMessage = Callable[[int, Message], None]  # takes the job's index

RETRY_SECONDS = 1.0


class OutOfTimeError(Exception):
    """The pool's deadline has passed. Its running jobs were interrupted, and it can take others."""


@dataclass(eq=False)
class Slot:
    """Room for one process: a GPU or a share of one, or some CPU threads."""

    gpu: int | None = None
    threads: int | None = None
    worker: Worker | None = None


@dataclass(eq=False)
class _Running:
    index: int
    job: Job
    slots: list[Slot]
    workers: list[Worker]
    trial: Trial | None = None
    endings: dict[Worker, Ended] = field(default_factory=dict)


class Pool:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = list(slots)
        self.deadline = math.inf  # on time.monotonic's clock
        self._running: list[_Running] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="losslab-")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        idle = [slot.worker for slot in self.slots if slot.worker]
        stop({*idle, *(worker for running in self._running for worker in running.workers)})
        self._scratch.cleanup()

    def warm_up(self, count: int) -> None:
        """Let workers do their imports while the caller is still busy."""
        for slot in self.slots[:count]:
            slot.worker = slot.worker or Worker(warm=True)

    def run(self, jobs: Sequence[Job], on_message: OnMessage) -> list[Ended]:
        waiting, endings = deque(range(len(jobs))), {}
        not_before: dict[int, float] = {}
        while waiting or self._running:
            if time.monotonic() > self.deadline:
                self._retire([worker for running in self._running for worker in running.workers], failed=True)
                self._running.clear()
                raise OutOfTimeError
            while waiting and time.monotonic() >= not_before.get(waiting[0], 0):
                if not (slots := self._free_slots(jobs[waiting[0]])):
                    break
                self._start(waiting[0], jobs[waiting.popleft()], slots)
            speakers = {
                worker.connection: (running, worker)
                for running in self._running
                for worker in running.workers
                if worker not in running.endings
            }
            ready = wait(list(speakers), timeout=RETRY_SECONDS)
            interrupts.check()
            for running, worker in (pair for connection, pair in speakers.items() if connection in ready):
                if running in self._running and (ended := self._receive(running, worker, on_message)):
                    if ended.state == "busy":  # it will be reused, or taken over if its owner dies
                        waiting.append(running.index)
                        not_before[running.index] = time.monotonic() + RETRY_SECONDS
                    endings[running.index] = ended
                    on_message(running.index, ended)
        return [endings[index] for index in range(len(jobs))]

    def _free_slots(self, job: Job) -> list[Slot]:
        """Enough slots for the job, each on a GPU of its own; or none yet."""
        trainer = check(RunSettings, job.config).trainer
        taken = [slot for running in self._running for slot in running.slots]
        free: dict[object, Slot] = {}
        for slot in self.slots:
            if slot not in taken:
                free.setdefault(slot if slot.gpu is None else slot.gpu, slot)
        if isinstance(named := trainer.devices, list) and self.slots[0].gpu is not None:
            return [free[gpu] for gpu in named] if free.keys() >= set(named) else []
        needed = min(processes(trainer), len(self.slots))
        return list(free.values())[:needed] if len(free) >= needed else []

    def _start(self, index: int, job: Job, slots: list[Slot]) -> None:
        trainer = check(RunSettings, job.config).trainer
        if (count := processes(trainer)) * trainer.num_nodes > 1:
            workers = start_ranks(count, trainer.num_nodes, Path(self._scratch.name, uuid.uuid4().hex))
        else:
            if slots[0].worker and slots[0].worker.process.poll() is not None:
                self._retire([slots[0].worker])
            slots[0].worker = slots[0].worker or Worker()
            workers = [slots[0].worker]
        self._running.append(_Running(index, job, slots, workers))
        gpus = tuple(slot.gpu for slot in slots if slot.gpu is not None)
        threads = slots[0].threads and max(1, slots[0].threads * len(slots) // count)
        for worker in workers:
            worker.send(replace(job, gpus=gpus or None, threads=threads))

    def _receive(self, running: _Running, worker: Worker, on_message: OnMessage) -> Ended | None:
        """Take one message. Gives the job's ending once there is one."""
        message = worker.receive() or Ended("failed", failure=Failure(_cause_of_death(worker.process.wait())))
        if not isinstance(message, Ended):
            running.trial = message.trial if isinstance(message, Started) else running.trial
            if worker is running.workers[0]:
                on_message(running.index, message)
            return None
        running.endings[worker] = message
        failure, cut_short = message.failure, message.state in ("failed", "outdated")
        if not cut_short and len(running.endings) < len(running.workers):
            return None
        # After a crash the process may hold a broken CUDA context, so the next trial gets a new one.
        crashed = failure and (failure.traceback or failure.message == OUT_OF_MEMORY)
        if crashed or worker is not running.slots[0].worker:
            self._retire(running.workers, failed=cut_short)
        self._running.remove(running)
        job, trial = running.job, running.trial or running.job.planned
        if failure and trial and not job.config["trainer"].get("fast_dev_run"):
            return replace(message, trial=record_failure(trial, job.rerun, failure))
        return message if cut_short else running.endings[running.workers[0]]

    def _retire(self, workers: list[Worker], *, failed: bool = False) -> None:
        stop(workers, failed=failed)
        for slot in self.slots:
            slot.worker = None if slot.worker in workers else slot.worker


def _cause_of_death(status: int) -> str:
    if status in (128 + signal.SIGTERM, -signal.SIGTERM):  # a scheduler signals each process of a job
        raise interrupts.Interrupted(signal.SIGTERM)
    if status == -signal.SIGKILL:
        return f"The training process was killed. The usual cause: {OUT_OF_MEMORY}"
    how = f"of {signal.strsignal(-status)}" if status < 0 else f"with exit status {status}"
    return f"The training process died {how}."
