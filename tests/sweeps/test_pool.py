import pytest

from losslab.config.schema import RunSettings, check
from losslab.sweeps import machine
from losslab.sweeps.pool import Pool, Slot, _Running
from losslab.trials.trial import Job
from tests.running import config


@pytest.mark.parametrize(
    ("overrides", "gpus"),
    [
        ("", [0, 1, 2, 3]),
        ("sweep.workers=8", [0, 1, 2, 3] * 2),
        ("sweep.workers=1 trainer.devices=2", [0, 1]),
    ],
)
def test_a_sweep_spreads_over_the_gpus(overrides, gpus, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    run = check(RunSettings, config("unused", "trainer.accelerator=auto", *overrides.split()))
    assert [slot.gpu for slot in machine.divide(run, 45)] == gpus


@pytest.mark.parametrize(("trials", "threads"), [(45, [1, 1]), (1, [2])])
def test_a_sweep_shares_out_the_cores(trials, threads, monkeypatch):
    monkeypatch.setattr(machine, "DEFAULT_THREADS", 2)
    monkeypatch.setattr(machine, "BYTES_PER_CPU_WORKER", 1)
    assert [slot.threads for slot in machine.divide(check(RunSettings, config("unused")), trials)] == threads


def test_the_ranks_of_a_trial_never_share_a_gpu():
    job = Job(config("unused", "trainer.devices=2"))
    with Pool([Slot(0), Slot(0), Slot(1)]) as pool:
        first = pool._free_slots(job)
        assert [slot.gpu for slot in first] == [0, 1]
        pool._running.append(_Running(0, first, []))
        assert pool._free_slots(job) == []
