"""Starting, asking and ending the process that holds the W&B client."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

GRACE_SECONDS = 20.0  # beyond the client's own time limit: its import, and its wait to name an error's cause


class ClientError(Exception):
    """The client failed, and its process is gone."""


class ClientProcess:
    """`losslab.tracking.client` in a child process, with its files in `folder`."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self._patience = timeout + GRACE_SECONDS
        environment = {
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_DATA_DIR": str(folder / "data"),  # an offline run's tables wait here until it is synced
            "WANDB_CACHE_DIR": str(folder / "cache"),
            **os.environ,
        }
        for inherited in ("WANDB_SERVICE", "WANDB_SWEEP_ID"):  # another program's core; a ban on our run ids
            environment.pop(inherited, None)
        if key := environment.get("WANDB_API_KEY"):  # a pasted newline stops the client, even offline
            environment["WANDB_API_KEY"] = key.strip()
        self._process = subprocess.Popen(
            # -P: a folder called wandb in the working directory is not the package.
            [sys.executable, "-P", "-m", "losslab.tracking.client", str(self._patience)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            text=True,
            start_new_session=True,  # out of reach of Ctrl-C, and with no terminal to prompt on
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the reply or raise ClientError, in bounded time."""
        assert self._process.stdin
        assert self._process.stdout
        watchdog = threading.Timer(self._patience, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            self._process.stdin.write(json.dumps(request, default=str) + "\n")
            self._process.stdin.flush()
            reply = json.loads(self._process.stdout.readline())
        except (OSError, ValueError):
            reply = {"error": "the client stopped answering"}
        finally:
            watchdog.cancel()
        if "error" in reply:
            self._process.kill()
            self.close()
            raise ClientError(reply["error"])
        return reply

    def close(self) -> None:
        """End the input, upon which the client marks an open run as interrupted and exits."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._patience)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
