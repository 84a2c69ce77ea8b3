"""How a sweep divides this machine among its trials."""

import os
from collections.abc import Sequence

from losslab.config.schema import RunSettings
from losslab.data.parallel import threads_if_busy
from losslab.sweeps.pool import Slot
from losslab.trials import hardware
from losslab.trials.run import DEFAULT_THREADS

BYTES_PER_CPU_WORKER = 4 * 2**30


def divide(runs: Sequence[RunSettings], trials: int) -> list[Slot]:
    """`trials` counts the whole plan, done or not, so that a continued sweep keeps its thread counts."""
    widest = max(runs, key=lambda run: hardware.processes(run.trainer))
    workers, trainer, processes = (
        widest.sweep.workers or 0,
        widest.trainer,
        hardware.processes(widest.trainer),
    )
    if present := max(hardware.gpu_count(run.trainer) for run in runs):
        wanted = (run.trainer.devices if isinstance(run.trainer.devices, list) else () for run in runs)
        named = list(dict.fromkeys(gpu for gpus in wanted for gpu in gpus))
        gpus = named if len(named) >= processes else list(dict.fromkeys([*named, *range(present)]))
        count = max(workers * processes or len(gpus), len(named))
        return [Slot(gpus[index % len(gpus)], max(1, DEFAULT_THREADS // count)) for index in range(count)]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    room = min(DEFAULT_THREADS // (trainer.threads or 1), memory // BYTES_PER_CPU_WORKER)
    room = 1 if hardware.accelerator(trainer) == "mps" else room
    count = workers * processes or max(1, min(room, trials * processes))
    threads = DEFAULT_THREADS // count
    if threads > 1 and (idle := threads_if_busy()):
        threads = min(threads, idle // count)
    return [Slot(threads=max(1, threads)) for _ in range(count)]
