"""What a model's frozen layers make of each image, computed once into the cache that all runs share.

Each view of the images has a file of `values` with a row for every image of the source, of which only those
that some trial needed are written. `done` marks them, once they are on the disk. View 0 is what evaluation
sees, and the others are fixed augmentations.
"""

import hashlib
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from losslab.data.augment import FLIP, Augmentation
from losslab.data.cache import cache_error, cache_folder
from losslab.data.source import Source
from losslab.data.streams import stream
from losslab.errors import UserError, notice

BLOCK = 128  # rows that one process fills at a time
CHUNK_BYTES = 64 * 2**20  # read and moved to the device at a time


@dataclass(frozen=True)
class FrozenLayers:
    key: str  # stands for their weights and their code
    shape: tuple[int, ...]  # of their output for one image
    compute: Callable[[Tensor, torch.dtype], Tensor]  # from uint8 images on a device, in a precision
    batch_size: int


class View:
    def __init__(
        self,
        source: Source,
        layers: FrozenLayers,
        augmentation: Augmentation,
        number: int,
        precision: torch.dtype,
    ) -> None:
        self.source, self.layers, self.augmentation, self.number = source, layers, augmentation, number
        self.precision = precision if number else torch.float32  # as a finished model is scored
        self.dtype: np.dtype[np.floating] = np.dtype(np.float32 if len(layers.shape) == 1 else np.float16)
        self.row_bytes = math.prod(layers.shape) * self.dtype.itemsize
        how = f"{layers.key} {source.fingerprint} {number} {self.precision} {augmentation if number else ''}"
        self.folder = cache_folder() / "activations" / hashlib.sha256(how.encode()).hexdigest()[:16]

    def missing(self, rows: np.ndarray) -> np.ndarray:
        """Files of the wrong size are begun again."""
        count = len(self.source.ids)
        sizes = {self.folder / "done": count, self.folder / "values": count * self.row_bytes}
        if not all(path.exists() and path.stat().st_size == size for path, size in sizes.items()):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                if not all(path.exists() and path.stat().st_size == size for path, size in sizes.items()):
                    for path, size in sizes.items():
                        with path.open("wb") as file:
                            file.truncate(size)
        return rows[np.fromfile(self.folder / "done", np.uint8)[rows] == 0]

    def fill(self, rows: np.ndarray, device: torch.device) -> None:
        """Processes that need the same rows share the work: each first takes the blocks that are free."""
        for blocking in (False, True):
            wanted = np.sort(self.missing(rows))
            for block in (
                np.split(wanted, np.flatnonzero(np.diff(wanted // BLOCK)) + 1) if len(wanted) else ()
            ):
                with (
                    suppress(Timeout),
                    FileLock(self.folder / f"{block[0] // BLOCK % 64}.lock", blocking=blocking),
                ):
                    if len(block := self.missing(block)):
                        self._write(block, self._compute(block, device))

    def _compute(self, rows: np.ndarray, device: torch.device) -> np.ndarray:
        if self.number:
            first = rows[0] // BLOCK
            draws = self.augmentation.draw(BLOCK, stream("view", self.number, first))[rows - first * BLOCK]
            draws[:, FLIP] = self.augmentation.flip and self.number % 2
            chance, images = (
                torch.from_numpy(draws).to(device),
                torch.from_numpy(self.source.pixels[rows]).to(device),
            )
            images = self.augmentation.finish(self.augmentation.frame(images, chance), chance)
        else:
            images = torch.from_numpy(self.source.preprocessing.view(self.source.pixels[rows])).to(device)
        batches = images.permute(0, 3, 1, 2).split(self.layers.batch_size)
        values = torch.cat([self.layers.compute(batch, self.precision).float() for batch in batches])
        limit = float(np.finfo(self.dtype).max)
        return values.clamp(-limit, limit).cpu().numpy().astype(self.dtype)

    def _write(self, rows: np.ndarray, values: np.ndarray) -> None:
        for name, contents in (
            ("values", [each.tobytes() for each in values]),
            ("done", [b"\1"] * len(rows)),
        ):
            with (self.folder / name).open("r+b") as file:
                for row, content in zip(rows.tolist(), contents, strict=True):
                    file.seek(row * len(content))
                    file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def read(self, rows: np.ndarray) -> np.ndarray:
        shape = (len(self.source.ids), *self.layers.shape)
        return np.asarray(np.memmap(self.folder / "values", self.dtype, "r", shape=shape)[rows])


class Activations:
    """Making one computes whatever the cache lacks: all `rows` in view 0, and `train_rows` in the others."""

    def __init__(
        self, views: list[View], rows: np.ndarray, train_rows: np.ndarray, device: torch.device
    ) -> None:
        self.views, self.device = views, device
        try:
            wanted = {view: view.missing(train_rows if view.number else rows) for view in views}
            if count := sum(map(len, wanted.values())):
                needed, free = count * views[0].row_bytes, shutil.disk_usage(views[0].folder).free
                if needed > free:
                    raise UserError(
                        f"The frozen layers' output takes {needed / 1e9:.1f} GB, but {cache_folder()} has "
                        f"{free / 1e9:.1f} GB free. Lower data.views, set data.views=null to do without, or "
                        "set LOSSLAB_CACHE to a folder with room."
                    )
                with ExitStack() as held:
                    with suppress(Timeout):  # of the workers that share the work, one speaks
                        held.enter_context(FileLock(views[0].folder / "notice.lock", blocking=False))
                        if count > 1000:
                            notice(f"Computing the frozen layers for {count:,} views of images, once.")
                    for view, lacking in wanted.items():
                        view.fill(lacking, device)
        except OSError as error:
            raise cache_error(error) from error

    def batches(self, rows: np.ndarray, views: np.ndarray) -> Iterator[Tensor]:
        """For rows and their views, both [batches, b]."""
        first = self.views[0]
        step = max(1, CHUNK_BYTES // (rows.shape[1] * first.row_bytes))
        for some_rows, some_views in (
            (rows[at : at + step], views[at : at + step]) for at in range(0, len(rows), step)
        ):
            values = np.empty((*some_rows.shape, *first.layers.shape), first.dtype)
            for view in self.views:
                values[some_views == view.number] = view.read(some_rows[some_views == view.number])
            yield from torch.from_numpy(values).to(self.device)
