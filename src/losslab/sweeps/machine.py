"""How a sweep divides this machine among its trials."""

import os

from losslab.config.schema import RunSettings
from losslab.sweeps.pool import Slot
from losslab.trials import hardware
from losslab.trials.run import DEFAULT_THREADS

BYTES_PER_CPU_WORKER = 4 * 2**30


def divide(run: RunSettings, trials: int) -> list[Slot]:
    """`trials` counts the whole plan, done or not, so that a continued sweep keeps its thread counts."""
    if gpus := hardware.gpu_count(run.trainer):
        count = (run.sweep.workers or 0) * run.trainer.devices or gpus
        return [Slot(gpu=index % gpus, threads=max(1, DEFAULT_THREADS // count)) for index in range(count)]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    room = min(DEFAULT_THREADS // (run.trainer.threads or 1), memory // BYTES_PER_CPU_WORKER)
    count = (run.sweep.workers or 0) * run.trainer.devices or max(1, min(room, trials * run.trainer.devices))
    return [Slot(threads=max(1, DEFAULT_THREADS // count)) for _ in range(count)]
