"""Delivering runs to W&B in the background, and offline when that fails."""

import atexit
import os
import queue
import shlex
import textwrap
import threading
import time
from pathlib import Path
from typing import Any

from losslab.errors import notice
from losslab.tracking.client_process import ClientProcess

RETRY_SECONDS = 600.0  # how long new runs stay offline after a failure, so that each need not wait for it

Request = dict[str, Any]


def say(text: str) -> None:
    notice(f"W&B: {text}")


def in_brief(error: Exception) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 160, placeholder=" ...").rstrip(".")


def sync_command(folder: Path) -> str:
    return shlex.join(["wandb", "sync", str(folder)])


class Courier:
    """Hands requests to the client process in order, from a thread, so that training never waits for W&B.

    It keeps the open run's requests. After a failure it repeats them offline to a new client.
    """

    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder = folder
        self._timeout = timeout
        self._client: ClientProcess | None = None
        self._journal: list[Request] = []  # empty when no run is open, or it has been given up
        self._replayed = False
        self._offline_until = 0.0
        self._told_how_to_sync = False
        self._queue: queue.Queue[Request | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name="wandb-courier", daemon=True)
        self._thread.start()

    def send(self, request: Request) -> None:
        self._queue.put(request)

    def wait(self) -> None:
        """Return once all that was sent is delivered or given up. Every step has a time limit."""
        self._queue.join()

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _work(self) -> None:
        while (request := self._queue.get()) is not None:
            try:
                self._deliver(request)
            except Exception as error:
                self._journal = []
                say(f"this run is not logged ({in_brief(error)}). The local files are unaffected.")
            finally:
                self._queue.task_done()
        if self._client:
            self._client.close()

    def _deliver(self, request: Request) -> None:
        if request["do"] == "open":
            if self._journal:
                self._deliver(
                    {"do": "close", "summary": {"status": "interrupted"}, "media": {}, "exit_code": 1}
                )
            self._replayed = False
        elif not self._journal:
            return
        self._journal.append(request)
        try:
            self._ask(request)
        except Exception as error:
            if self._replayed:
                raise
            self._replayed = True
            self._offline_until = time.monotonic() + RETRY_SECONDS
            for earlier in self._journal:
                self._ask(earlier, failure=in_brief(error))
        if request["do"] == "close":
            self._journal = []

    def _ask(self, request: Request, failure: str | None = None) -> None:
        if request["do"] != "open":
            assert self._client
            self._client.ask(request)
            return
        if not (self._client and self._client.alive):
            self._client = ClientProcess(self._folder, self._timeout)
        if failure or time.monotonic() < self._offline_until:
            request = {**request, "settings": {**request["settings"], "mode": "offline"}}
        reply = self._client.ask({**request, "timeout": self._timeout})
        if reply["url"]:
            say(reply["url"])
        elif reply["offline"] and (failure or not self._told_how_to_sync):
            self._told_how_to_sync = True
            cause = failure or ("no API key" if reply["keyless"] else None)
            opening = f"{cause}; logging offline" if cause else "logging offline"
            say(f"{opening}. To upload: {sync_command(self._folder)}")


_couriers: dict[tuple[int, Path, float], Courier] = {}


def courier_for(folder: Path, timeout: float) -> Courier:
    """This process's courier. Trials share it, so the client starts once for a whole sweep."""
    key = (os.getpid(), folder, timeout)
    if key not in _couriers:
        dismiss()
        _couriers[key] = Courier(folder, timeout)
    return _couriers[key]


@atexit.register
def dismiss() -> None:
    """Deliver what is left, and end the client process."""
    while _couriers:
        (owner, _, _), courier = _couriers.popitem()
        if owner == os.getpid():  # a fork inherits the object, but not its thread
            courier.close()
