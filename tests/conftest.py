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
