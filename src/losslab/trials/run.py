"""Doing one job in this process, alone or as one rank among several."""

import gc
import importlib
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
import torch.distributed as dist

from losslab.config.schema import RunSettings, check
from losslab.errors import expected, notice
from losslab.records.files import CHECKPOINT
from losslab.records.trial import Failure, Trial
from losslab.storage.locks import BusyError
from losslab.trials.folder import claim, is_done, stored
from losslab.trials.hardware import Hardware
from losslab.trials.identity import identify
from losslab.trials.job import Ended, Job, Send

DEFAULT_THREADS = torch.get_num_threads()
RENDEZVOUS = "LOSSLAB_RENDEZVOUS"  # set for the ranks of a DDP trial, beside torch's own variables


def run_job(job: Job, send: Send = lambda message: None) -> Ended:
    """A failure is an ending too. Only an interruption raises."""
    try:
        return _run(job, send)
    except Exception as error:
        failure = Failure.of(error)
        return Ended("failed", failure=Failure(failure.message) if expected(error) else failure)


def load_training() -> None:
    """Lightning is slow to import, and reuse needs none. A worker collects no garbage until this is done."""
    for module in ("losslab.trials.session", "torch._dynamo"):
        importlib.import_module(module)
    if not gc.isenabled():
        gc.freeze()  # before any trial is built, since what is frozen is never freed
        gc.enable()


def _run(job: Job, send: Send) -> Ended:
    trainer = check(RunSettings, job.config).trainer
    hardware = Hardware.of(trainer, job.gpus)
    ranked = hardware.world_size > 1
    if hardware.gpus:
        torch.cuda.set_device(hardware.gpus[int(os.environ["LOCAL_RANK"]) if ranked else 0])
    most = max(1, DEFAULT_THREADS // hardware.processes)
    torch.set_num_threads(trainer.threads or min(most, job.threads or most))
    planned = identify(job.config, hardware)
    if job.planned and job.planned.identity["data"] != planned.identity["data"]:
        return Ended("outdated")

    with ExitStack() as held:
        if trainer.rehearses:
            job = replace(job, until=None)
            planned = replace(
                planned, folder=Path(held.enter_context(tempfile.TemporaryDirectory()), "trial")
            )
        rank = int(os.environ["RANK"]) if ranked else 0
        if ranked:
            backend = "nccl" if hardware.gpus else "gloo"
            dist.init_process_group(
                backend, os.environ[RENDEZVOUS], rank=rank, world_size=hardware.world_size
            )
        decided = [_decide(job, planned, held) if rank == 0 else None]
        if ranked:
            dist.broadcast_object_list(decided)
        if not isinstance(trial := decided[0], Trial):
            assert trial is not None
            return trial
        load_training()
        from losslab.trials.refit import RefitSession
        from losslab.trials.session import Session
        from losslab.trials.trainer import lightning_state

        with lightning_state(hardware):
            trial = (RefitSession if job.refit else Session)(job, trial, hardware, send).train()
        if ranked:
            dist.destroy_process_group()
    if rank or trainer.rehearses:
        return Ended("helped" if rank else "rehearsed")
    return (
        Ended("paused", trial) if trial.stopped else Ended("finished", replace(trial, folder=planned.folder))
    )


def _decide(job: Job, planned: Trial, held: ExitStack) -> Trial | Ended:
    """The record to train on, or why there is nothing to train."""
    try:
        trial = held.enter_context(claim(planned, job.rerun))
    except BusyError:
        return Ended("busy")
    if trial.status == "finished":
        (trial.folder / CHECKPOINT).unlink(missing_ok=True)
    if is_done(trial, job.until):
        return Ended("reused" if trial.status == "finished" else "paused", trial)
    if trial.status == "missing":
        _explain_restart(planned)
    return trial


def _explain_restart(planned: Trial) -> None:
    """Where the same settings were begun before, say what makes this another trial."""
    for folder in planned.folder.parent.glob(f"{planned.folder.name.removesuffix(planned.id)}*"):
        earlier = stored(folder)
        if earlier and earlier.settings == planned.settings and earlier.identity != planned.identity:
            then, now = earlier.identity["precision"], planned.identity["precision"]
            why = "the training code has changed"
            if earlier.identity["data"] != planned.identity["data"]:
                why = "the images differ"
            elif then != now:
                why = f"this one is in {now} and that was in {then}. To use it, set trainer.precision={then}"
            notice(f"Starting afresh, although {folder.name} has the same settings: {why}.")
            return
