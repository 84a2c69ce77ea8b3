"""Doing one job in this process, alone or as one rank among several."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from losslab.config.schema import RunSettings, check
from losslab.trials import hardware
from losslab.trials.failures import expected, explain
from losslab.trials.folder import CHECKPOINT, BusyError, claim, stored_outcome
from losslab.trials.identity import identify
from losslab.trials.trial import Job, Outcome, Trial

if TYPE_CHECKING:
    from losslab.trials.session import Notify

DEFAULT_THREADS = torch.get_num_threads()
RENDEZVOUS = "LOSSLAB_RENDEZVOUS"  # set for the ranks of a DDP trial, beside torch's own variables


def run_job(job: Job, notify: "Notify" = lambda event: None) -> Outcome:
    """A failure is an outcome too. Only an interruption raises."""
    try:
        return _run(job, notify)
    except Exception as error:
        message, traceback = explain(error)
        return Outcome("failed", message=message, traceback="" if expected(error) else traceback)


def _run(job: Job, notify: "Notify") -> Outcome:
    trainer = check(RunSettings, job.config).trainer
    on_gpu = hardware.gpu_count(trainer) > 0
    gpus = (job.gpus or tuple(range(trainer.devices))) if on_gpu else ()
    local_rank = int(os.environ["LOCAL_RANK"]) if trainer.world_size > 1 else 0
    device = torch.device("cuda", gpus[local_rank]) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    torch.set_num_threads(trainer.threads or job.threads or max(1, DEFAULT_THREADS // trainer.devices))
    trial = identify(job.config, gpu=gpus[local_rank] if on_gpu else 0)

    with ExitStack() as held:
        if trainer.world_size == 1:
            decision = _decide(trial, job.until, held)
        else:
            rank, size = int(os.environ["RANK"]), trainer.world_size
            backend = "nccl" if on_gpu else "gloo"
            dist.init_process_group(backend, os.environ[RENDEZVOUS], rank=rank, world_size=size)
            decided = [_decide(trial, job.until, held) if rank == 0 else None]
            dist.broadcast_object_list(decided)
            assert decided[0] is not None
            decision = decided[0]
        if isinstance(decision, Outcome):
            return decision
        from losslab.trials.session import Session  # Lightning is slow to import, and reuse needs none

        return Session(trial, decision, device, notify).run(job.until, gpus)


def _decide(trial: Trial, until: int | None, held: ExitStack) -> Path | Outcome:
    """The folder to train in, or why there is nothing to train."""
    try:
        folder = held.enter_context(claim(trial))
    except BusyError:
        return Outcome("busy", trial.folder)
    outcome = stored_outcome(trial, until)
    if outcome and outcome.state == "reused":
        (folder / CHECKPOINT).unlink(missing_ok=True)
    return outcome or folder
