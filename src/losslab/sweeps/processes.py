"""Starting and ending workers: one for a plain trial, and a fresh one per rank for a DDP trial."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path

from losslab.errors import UserError

GRACE_SECONDS = 60
# By default glibc hands each large tensor back to the system, and every step faults it in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


class Worker:
    def __init__(self, environment: Mapping[str, str] | None = None, *, warm: bool = False) -> None:
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        paths = {"PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path)}
        arguments = map(str, (theirs.fileno(), lifeline, int(warm)))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "losslab.sweeps.worker", *arguments],
            pass_fds=(theirs.fileno(), lifeline),
            env=KEEP_FREED_MEMORY | dict(os.environ) | paths | dict(environment or {}),
        )
        theirs.close()
        os.close(lifeline)
        self.connection = Connection(ours.detach())

    def release(self) -> None:
        try:
            self.process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        os.close(self._lifeline)


def stop(workers: Iterable[Worker]) -> None:
    """A worker in mid-trial records that it was interrupted."""
    workers = list(workers)
    for worker in workers:
        worker.process.terminate()
        worker.connection.close()
    for worker in workers:
        worker.release()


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
