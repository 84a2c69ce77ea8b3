import os

os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_MODE="offline", OMP_NUM_THREADS="1")

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LOSSLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def no_workers(monkeypatch):
    """Trials train in this process, which has done its imports already."""
    from losslab.sweeps.pool import Pool
    from losslab.trials.run import run_job

    def run(pool, jobs, on_message):
        endings = []
        for index, job in enumerate(jobs):
            endings.append(run_job(job, lambda message, index=index: on_message(index, message)))
            on_message(index, endings[-1])
        return endings

    monkeypatch.setattr(Pool, "run", run)
    monkeypatch.setattr(Pool, "warm_up", lambda pool, count: None)
