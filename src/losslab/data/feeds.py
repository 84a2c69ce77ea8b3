"""Two ways to get an epoch's pixels to the device: keep them there, or stream them from the cache.

Both take an epoch's rows [steps, accumulate, b] and draws [steps, accumulate, b, 9].
`steps` yields one tensor per step, and `images` turns a slice of that into cropped and flipped images.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from losslab.data.augment import Augmentation
from losslab.data.parallel import cores, map_ahead
from losslab.data.source import Source

CPU_RESIDENT_BYTES = 512 * 2**20
GPU_RESIDENT_SHARE = 0.2
UPLOAD_BYTES = 32 * 2**20


class ResidentFeed:
    """All the images lie on the device, and a step names its rows."""

    def __init__(self, source: Source, augmentation: Augmentation, device: torch.device) -> None:
        self.pixels = _upload(source, device)
        self.augmentation = augmentation

    def steps(self, rows: np.ndarray, draws: np.ndarray) -> Iterator[Tensor]:
        return iter(torch.from_numpy(rows).to(self.pixels.device))

    def images(self, payload: Tensor, draws: Tensor) -> Tensor:
        return self.augmentation.frame(self.pixels.index_select(0, payload), draws)


class StreamedFeed:
    """Threads read the next steps' images while the device trains. For a CPU they also resize the crops."""

    def __init__(self, source: Source, augmentation: Augmentation, device: torch.device) -> None:
        self.pixels, self.augmentation, self.device = source.pixels, augmentation, device
        self.crops_early = augmentation.resizes and device.type == "cpu"

    def steps(self, rows: np.ndarray, draws: np.ndarray) -> Iterator[Tensor]:
        _, side, _, channels = self.pixels.shape
        side = self.augmentation.preprocessing.size if self.crops_early else side
        shape, pinned = (*rows.shape[1:], side, side, channels), self.device.type == "cuda"
        # Buffers are made in this thread: pinning memory in another would break a graph's capture.
        jobs = (
            (torch.empty(shape, dtype=torch.uint8, pin_memory=pinned), *step)
            for step in zip(rows, draws, strict=True)
        )
        for images in map_ahead(self._fill, jobs, min(cores(), 4)):
            yield images.to(self.device, non_blocking=pinned)

    def _fill(self, job: tuple[Tensor, np.ndarray, np.ndarray]) -> Tensor:
        buffer, rows, draws = job
        for out, micro_rows, micro_draws in zip(buffer.numpy(), rows, draws, strict=True):
            stored = self.pixels[micro_rows]
            if self.crops_early:
                for index, draw in enumerate(micro_draws.tolist()):
                    out[index] = self.augmentation.frame_one(torch.from_numpy(stored[index]), draw).numpy()
            else:
                out[:] = stored
        return buffer

    def images(self, payload: Tensor, draws: Tensor) -> Tensor:
        return payload if self.crops_early else self.augmentation.frame(payload, draws)


def choose_feed(
    source: Source, augmentation: Augmentation, device: torch.device
) -> ResidentFeed | StreamedFeed:
    size = math.prod(source.pixels.shape)
    if device.type == "cuda":
        resident = size <= GPU_RESIDENT_SHARE * torch.cuda.get_device_properties(device).total_memory
    else:
        resident = size <= CPU_RESIDENT_BYTES and not augmentation.resizes
    return (ResidentFeed if resident else StreamedFeed)(source, augmentation, device)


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
