"""Running jobs on this machine, as many at once as it has room for."""

import signal
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from pathlib import Path
from typing import Self

from losslab.sweeps.processes import Worker, start_ranks, stop
from losslab.trials import interrupts
from losslab.trials.failures import OUT_OF_MEMORY
from losslab.trials.record import record_failure
from losslab.trials.trial import Job, News, Outcome, Started, Trial

Event = News | Outcome
Listener = Callable[[int, Event], None]  # takes the job's index

RETRY_SECONDS = 1.0


@dataclass(eq=False)
class Slot:
    """Room for one process: a GPU or a share of one, or some CPU threads."""

    gpu: int | None = None
    threads: int | None = None
    worker: Worker | None = None


@dataclass(eq=False)
class _Running:
    index: int
    slots: list[Slot]
    workers: list[Worker]
    trial: Trial | None = None
    outcomes: dict[Worker, Outcome] = field(default_factory=dict)


class Pool:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = list(slots)
        self._running: list[_Running] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="losslab-")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        idle = [slot.worker for slot in self.slots if slot.worker]
        stop({*idle, *(worker for job in self._running for worker in job.workers)})
        self._scratch.cleanup()

    def warm_up(self, count: int) -> None:
        """Let workers do their imports while the caller is still busy."""
        for slot in self.slots[:count]:
            slot.worker = slot.worker or Worker(warm=True)

    def run(self, jobs: Sequence[Job], listen: Listener) -> list[Outcome]:
        waiting, outcomes = deque(range(len(jobs))), {}
        not_before: dict[int, float] = {}
        while waiting or self._running:
            while waiting and time.monotonic() >= not_before.get(waiting[0], 0):
                if not (slots := self._free_slots(jobs[waiting[0]])):
                    break
                self._start(waiting[0], jobs[waiting.popleft()], slots)
            heard = {
                w.connection: (job, w) for job in self._running for w in job.workers if w not in job.outcomes
            }
            ready = wait(list(heard), timeout=RETRY_SECONDS)
            interrupts.check()
            for job, worker in (pair for connection, pair in heard.items() if connection in ready):
                if job in self._running and (outcome := self._hear(job, worker, listen)):
                    if outcome.state == "busy":  # it will be reused, or taken over if its owner dies
                        waiting.append(job.index)
                        not_before[job.index] = time.monotonic() + RETRY_SECONDS
                    outcomes[job.index] = outcome
                    listen(job.index, outcome)
        return [outcomes[index] for index in range(len(jobs))]

    def _free_slots(self, job: Job) -> list[Slot]:
        """Enough slots for the job, each on a GPU of its own; or none yet."""
        taken = [slot for running in self._running for slot in running.slots]
        free: dict[object, Slot] = {}
        for slot in self.slots:
            if slot not in taken:
                free.setdefault(slot if slot.gpu is None else slot.gpu, slot)
        needed = min(job.config["trainer"]["devices"], len(self.slots))
        return list(free.values())[:needed] if len(free) >= needed else []

    def _start(self, index: int, job: Job, slots: list[Slot]) -> None:
        devices, nodes = (job.config["trainer"][key] for key in ("devices", "num_nodes"))
        if devices * nodes > 1:
            workers = start_ranks(devices, nodes, Path(self._scratch.name, uuid.uuid4().hex))
        else:
            if slots[0].worker and slots[0].worker.process.poll() is not None:
                self._retire([slots[0].worker])
            slots[0].worker = slots[0].worker or Worker()
            workers = [slots[0].worker]
        self._running.append(_Running(index, slots, workers))
        gpus = tuple(slot.gpu for slot in slots if slot.gpu is not None)
        threads = slots[0].threads and max(1, slots[0].threads * len(slots) // devices)
        for worker in workers:
            with suppress(OSError):  # a dead worker is noticed when it is listened to
                worker.connection.send(replace(job, gpus=gpus or None, threads=threads))

    def _hear(self, job: _Running, worker: Worker, listen: Listener) -> Outcome | None:
        """Take one message. Gives the job's outcome once there is one."""
        try:
            event: Event = worker.connection.recv()
        except (EOFError, OSError):
            event = Outcome("failed", message=_cause_of_death(worker.process.wait()))
        if not isinstance(event, Outcome):
            job.trial = event.trial if isinstance(event, Started) else job.trial
            if worker is job.workers[0]:
                listen(job.index, event)
            return None
        job.outcomes[worker] = event
        failed = event.state == "failed"
        if not failed and len(job.outcomes) < len(job.workers):
            return None
        # After a failure the process may hold a broken CUDA context, so the next trial gets a new one.
        spoilt = failed and (event.traceback or event.message == OUT_OF_MEMORY)
        if spoilt or worker is not job.slots[0].worker:
            self._retire(job.workers)
        self._running.remove(job)
        if failed and job.trial:
            record_failure(job.trial, event.message, event.traceback)
            return replace(event, folder=job.trial.folder)
        return event if failed else job.outcomes[job.workers[0]]

    def _retire(self, workers: list[Worker]) -> None:
        stop(workers)
        for slot in self.slots:
            slot.worker = None if slot.worker in workers else slot.worker


def _cause_of_death(status: int) -> str:
    if status == 128 + signal.SIGTERM:  # meant for the whole job, as when a scheduler signals every process
        raise interrupts.Interrupted(signal.SIGTERM)
    if status == -signal.SIGKILL:
        return f"The training process was killed. The usual cause: {OUT_OF_MEMORY}"
    how = f"of {signal.strsignal(-status)}" if status < 0 else f"with exit status {status}"
    return f"The training process died {how}."
