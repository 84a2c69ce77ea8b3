import os
import signal
import subprocess
import sys

import psutil
import pytest

from losslab.config.schema import RunSettings, check
from losslab.data.parallel import threads_if_busy
from losslab.sweeps import machine, processes
from losslab.sweeps.pool import OutOfTimeError, Pool, Slot, _Running
from losslab.trials.job import Job
from tests.running import config, results


def runs(*each):
    return [check(RunSettings, config("unused", *overrides.split())) for overrides in each]


@pytest.mark.parametrize(
    ("overrides", "gpus"),
    [
        ([""], [0, 1, 2, 3]),
        (["sweep.workers=8"], [0, 1, 2, 3] * 2),
        (["sweep.workers=1 trainer.devices=2"], [0, 1]),
        (["sweep.workers=1 trainer.devices=1", "sweep.workers=1 trainer.devices=2"], [0, 1]),
        (["trainer.devices=[3,1]"], [3, 1]),
        (["trainer.devices=auto"], [0, 1, 2, 3]),
    ],
)
def test_a_sweep_spreads_over_the_gpus(overrides, gpus, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    planned = runs(*(f"trainer.accelerator=auto {each}" for each in overrides))
    assert [slot.gpu for slot in machine.divide(planned, 45)] == gpus


@pytest.mark.parametrize(("trials", "threads"), [(45, [1, 1]), (1, [2])])
def test_a_sweep_shares_out_the_cores(trials, threads, monkeypatch):
    monkeypatch.setattr(machine, "DEFAULT_THREADS", 2)
    monkeypatch.setattr(machine, "threads_if_busy", lambda: None)
    monkeypatch.setattr(machine, "BYTES_PER_CPU_WORKER", 1)
    assert [slot.threads for slot in machine.divide(runs(""), trials)] == threads


def test_the_ranks_of_a_trial_never_share_a_gpu():
    job = Job(config("unused", "trainer.devices=2"))
    with Pool([Slot(0), Slot(0), Slot(1)]) as pool:
        first = pool._free_slots(job)
        assert [slot.gpu for slot in first] == [0, 1]
        pool._running.append(_Running(0, job, first, []))
        assert pool._free_slots(job) == []


def test_stuck_ranks_share_one_deadline(monkeypatch):
    deaf = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); signal.pause()"
    start, allowed = subprocess.Popen, []

    class Stuck(start):
        def __init__(self, command, **options):
            super().__init__([sys.executable, "-c", deaf], stdout=subprocess.PIPE)
            self.stdout.readline()

        def wait(self, timeout=None):
            allowed.append(timeout or 0)
            return super().wait(timeout)

    monkeypatch.setattr(subprocess, "Popen", Stuck)
    monkeypatch.setattr(processes, "STUCK_SECONDS", 0.3)
    workers = [processes.Worker() for _ in range(4)]
    processes.stop(workers, failed=True)
    assert sum(allowed) <= 0.3
    assert [worker.process.returncode for worker in workers] == [-signal.SIGKILL] * 4


@pytest.mark.parametrize(
    ("moment", "second", "threads"),
    [(0, 0, None), (8, 1, None), (3, 3, None), (5, 5, 3), (8, 8, 1)],
)
def test_only_a_lasting_load_on_our_own_cores_costs_threads(moment, second, threads, monkeypatch):
    taken = iter([moment, second])
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8, 16)))
    monkeypatch.setattr(psutil, "cpu_percent", lambda *_, **__: ([100] * (8 + next(taken)) + [0] * 8)[:16])
    assert threads_if_busy() == threads


def test_a_deadline_interrupts_the_running_job_and_the_pool_takes_the_next(tmp_path):
    def expire(index, message):
        pool.deadline = 0

    with Pool([Slot()]) as pool:
        with pytest.raises(OutOfTimeError):
            pool.run([Job(config(tmp_path, "trainer.max_epochs=10000"))], expire)
        assert [each["status"] for each in results(tmp_path).values()] in (["interrupted"], ["running"])
        pool.deadline = float("inf")
        assert pool.run([Job(config(tmp_path))], lambda index, message: None)[0].state == "finished"
