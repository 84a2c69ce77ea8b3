"""last.ckpt: Lightning's checkpoint, written whole or not at all, in a background thread."""

import copy
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities import move_data_to_device

from losslab.records.files import CHECKPOINT, DamagedError, reading
from losslab.storage.atomic import atomic_path
from losslab.trials.folder import set_aside


def resumable(folder: Path) -> Path | None:
    """The folder's checkpoint, if it has a whole one. torch itself would load a garbled one."""
    if not (path := folder / CHECKPOINT).exists():
        return None
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            if garbled := archive.testzip():
                raise ValueError(f"the checksum of {garbled} is wrong")
    except DamagedError as error:
        set_aside(path, folder, error, "The trial starts again from its first epoch")
        return None
    return path


class CheckpointWriter(TorchCheckpointIO):
    """Lightning's own writer copies from a temporary folder, which a kill can cut short, and its
    asynchronous one reports a full disk an epoch late. Only `background_path` is written in the background.
    """

    def __init__(self, background_path: Path) -> None:
        self.background_path = background_path
        self._thread = ThreadPoolExecutor(1)
        self._task: Future[None] | None = None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path) != self.background_path:
            return _save(checkpoint, Path(path))
        self.check(wait=True)  # before copying, so that one snapshot at a time is in memory
        # Off the GPU here: while a step is being captured, no thread may wait for the device.
        snapshot = move_data_to_device(copy.deepcopy(checkpoint), "cpu")
        self._task = self._thread.submit(_save, snapshot, Path(path))

    def check(self, *, wait: bool = False) -> None:
        """Raise the error of the latest write, if it had one."""
        if self._task and (wait or self._task.done()):
            self._task.result()

    def close(self) -> None:
        self._thread.shutdown()


def _save(checkpoint: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # torch buries a full disk under a complaint about the zip file
            raise error.__context__ or error from None
