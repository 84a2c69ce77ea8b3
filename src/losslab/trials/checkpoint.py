"""last.ckpt, written behind the next epoch's back."""

import pickle
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from losslab.errors import UserError
from losslab.storage.atomic import atomic_path


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch buries a full disk under a complaint about the zip file
            raise error.__context__ or error from None


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (RuntimeError, OSError, EOFError, LookupError, pickle.UnpicklingError) as error:
        raise UserError(
            f"{path} is damaged. Delete it, and the trial starts again from its first epoch."
        ) from error


class Background:
    """Runs one task at a time on another thread, and hands its error to the next `check`."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._task: Future[None] | None = None

    def start(self, task: Callable[[], None]) -> None:
        self.check(wait=True)
        self._task = self._thread.submit(task)

    def check(self, *, wait: bool = False) -> None:
        if self._task and (wait or self._task.done()):
            self._task.result()

    def close(self) -> None:
        self._thread.shutdown()
