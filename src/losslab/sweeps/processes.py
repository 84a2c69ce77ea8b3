"""Starting and ending workers: one for a plain trial, and a fresh one per rank for a DDP trial."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from losslab.allocator import KEEP_FREED_MEMORY
from losslab.errors import UserError
from losslab.trials.job import Ended, Job, Message

GRACE_SECONDS, STUCK_SECONDS = 30, 3
MISSING_KERNELS_ON_CPU = {"PYTORCH_ENABLE_MPS_FALLBACK": "1"}


class Worker:
    def __init__(self, environment: Mapping[str, str] | None = None, *, warm: bool = False) -> None:
        ours, theirs = socket.socketpair()
        lifeline, self.lifeline = os.pipe()
        paths = {"PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path)}
        arguments = map(str, (theirs.fileno(), lifeline, int(warm)))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "losslab.sweeps.worker", *arguments],
            pass_fds=(theirs.fileno(), lifeline),
            env=KEEP_FREED_MEMORY
            | MISSING_KERNELS_ON_CPU
            | dict(os.environ)
            | paths
            | dict(environment or {}),
        )
        theirs.close()
        os.close(lifeline)
        self.connection = Connection(ours.detach())
        self.state = "new"

    def send(self, job: Job) -> None:
        self.state = "working"
        with suppress(OSError):  # a dead worker is noticed when it is listened to
            self.connection.send(job)

    def receive(self) -> Message | None:
        """None if the process has died."""
        try:
            message: Message = self.connection.recv()
        except (EOFError, OSError):
            return None
        self.state = "idle" if isinstance(message, Ended) else self.state
        return message


def stop(workers: Iterable[Worker], *, failed: bool = False) -> None:
    """A worker in mid-trial records that it was interrupted. After one rank `failed`, others may be stuck."""
    workers, deadline = list(workers), time.monotonic() + (STUCK_SECONDS if failed else GRACE_SECONDS)
    for worker in workers:
        if worker.state != "idle":  # an idle one ends by itself, so that loggers can clear up
            worker.process.terminate()
        worker.connection.close()
    for worker in workers:
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(max(0, deadline - time.monotonic()))
        worker.process.kill()
        worker.process.wait()
        os.close(worker.lifeline)


def start_ranks(devices: int, nodes: int, meeting_place: Path) -> list[Worker]:
    """This node's ranks. On one node they meet through a file, so no port can be taken."""
    node, shared = 0, {"LOSSLAB_RENDEZVOUS": meeting_place.as_uri()}
    if nodes > 1:
        names = ("NODE_RANK", "MASTER_ADDR", "MASTER_PORT")
        if not all(name in os.environ for name in names) or not os.environ["NODE_RANK"].isdigit():
            raise UserError(
                f"trainer.num_nodes={nodes} needs hydra.launcher.nodes={nodes} with the Slurm launcher, "
                f"or this command on each node with {', '.join(names)} set."
            )
        node, shared = int(os.environ["NODE_RANK"]), {"LOSSLAB_RENDEZVOUS": "env://"}
    elif sys.platform == "linux":
        shared["GLOO_SOCKET_IFNAME"] = "lo"
    shared |= {"WORLD_SIZE": str(devices * nodes), "GROUP_RANK": str(node)}
    return [
        Worker(shared | {"RANK": str(node * devices + local), "LOCAL_RANK": str(local)})
        for local in range(devices)
    ]
