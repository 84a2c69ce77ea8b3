"""Ways to get an epoch's pixels to the device: keep them there, stream them, or stream them through a
transform.

Each feed takes an epoch's rows [batches, b] and draws [batches, b, 9], the latter also on the device, and
yields each batch's cropped and flipped images, uint8 [b, size, size, C].
"""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor
from torch.utils.data import DataLoader

from losslab.data.augment import Augmentation
from losslab.data.parallel import cores, map_ahead
from losslab.data.source import Source
from losslab.errors import UserError

CPU_RESIDENT_BYTES = 512 * 2**20
GPU_RESIDENT_SHARE = 0.2
UPLOAD_BYTES = 32 * 2**20

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Feed:
    source: Source
    augmentation: Augmentation
    device: torch.device

    def plain(self, rows: np.ndarray, draws: np.ndarray, on_device: Tensor) -> Iterator[Tensor]:
        size = math.prod(self.source.pixels.shape)
        if self.device.type == "cuda":
            fits = size <= GPU_RESIDENT_SHARE * torch.cuda.get_device_properties(self.device).total_memory
        else:
            fits = size <= CPU_RESIDENT_BYTES and not self.augmentation.resizes
        return self._resident(rows, on_device) if fits else self._streamed(rows, draws, on_device)

    def _resident(self, rows: np.ndarray, draws: Tensor) -> Iterator[Tensor]:
        pixels = _upload(self.source, self.device)
        for batch_rows, batch_draws in zip(torch.from_numpy(rows).to(self.device), draws, strict=True):
            yield self.augmentation.frame(pixels.index_select(0, batch_rows), batch_draws)

    def _streamed(self, rows: np.ndarray, draws: np.ndarray, on_device: Tensor) -> Iterator[Tensor]:
        """Threads read the next batches while the device trains.

        Except for CUDA, they also resize the crops.
        """
        pinned = self.device.type == "cuda"
        crops_early = self.augmentation.resizes and not pinned
        _, side, _, channels = self.source.pixels.shape
        side = self.augmentation.preprocessing.size if crops_early else side

        def fill(job: tuple[Tensor, np.ndarray, np.ndarray]) -> Tensor:
            buffer, batch_rows, batch_draws = job
            out, stored = buffer.numpy(), self.source.pixels[batch_rows]
            if crops_early:
                for index, draw in enumerate(batch_draws.tolist()):
                    out[index] = self.augmentation.frame_one(torch.from_numpy(stored[index]), draw).numpy()
            else:
                out[:] = stored
            return buffer

        # Buffers are made in this thread: pinning memory in another would break a graph's capture.
        shape = (rows.shape[1], side, side, channels)
        jobs = (
            (torch.empty(shape, dtype=torch.uint8, pin_memory=pinned), *batch)
            for batch in zip(rows, draws, strict=True)
        )
        for images, batch_draws in zip(map_ahead(fill, jobs, min(cores(), 4)), on_device, strict=True):
            images = images.to(self.device, non_blocking=pinned)
            yield images if crops_early else self.augmentation.frame(images, batch_draws)

    def transformed(
        self, rows: np.ndarray, draws: np.ndarray, seeds: np.ndarray, transform: Transform
    ) -> Iterator[Tensor]:
        """On the CPU, image by image, each from its own seed. Beside a GPU, worker processes do it."""
        workers = min(cores() - 1, 8) if self.device.type == "cuda" else 0
        loader: DataLoader[int] = DataLoader(
            range(len(rows)),  # type: ignore[arg-type]
            batch_size=None,
            collate_fn=lambda batch: self.transform_batch(rows[batch], draws[batch], seeds[batch], transform),
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),  # or it would draw from the global one
        )
        return (images.to(self.device) for images in loader)

    def transform_batch(
        self, rows: np.ndarray, draws: np.ndarray, seeds: np.ndarray, transform: Transform
    ) -> Tensor:
        images = self.augmentation.frame(torch.from_numpy(self.source.pixels[rows]), torch.from_numpy(draws))
        with isolate_rng(include_cuda=False):
            for image, seed in zip(images.permute(0, 3, 1, 2), seeds.tolist(), strict=True):
                torch.default_generator.manual_seed(seed)
                random.seed(seed)
                np.random.seed(seed)  # noqa: NPY002 (a user's transform may draw from any of these)
                changed = transform(image.contiguous())
                if not isinstance(changed, Tensor) or (changed.shape, changed.dtype) != (
                    image.shape,
                    image.dtype,
                ):
                    raise UserError(
                        f"data.transform must turn a uint8 tensor {list(image.shape)} into another. Leave "
                        "out resizing, conversion and normalisation: validation images do not pass through "
                        "it."
                    )
                image.copy_(changed)
        return images


@lru_cache(maxsize=1)
def _upload(source: Source, device: torch.device) -> Tensor:
    """The latest source stays on the device for the next trial, whatever that trial's splits are."""
    if isinstance(source.pixels, np.ndarray):
        return torch.from_numpy(source.pixels).to(device)
    count, *image = source.pixels.shape
    pixels = torch.empty((count, *image), dtype=torch.uint8, device=device)
    step = max(1, UPLOAD_BYTES // math.prod(image))
    for start in range(0, count, step):
        pixels[start : start + step] = torch.from_numpy(
            source.pixels[np.arange(start, min(start + step, count))]
        )
    return pixels
