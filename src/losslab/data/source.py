"""What a data config's `_target_` returns: every image of a set, before any split is drawn."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from losslab.data.images import Preprocessing

TRAIN, VAL, TEST = range(3)
SPLIT_NAMES = ("train", "val", "test")


class Pixels(Protocol):
    """uint8 [N, side, side, C], in memory or on disk. Indexing with an array of rows gives a copy."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Source:
    """Each array has one entry per image. Where no image is VAL, or none TEST, that split is drawn later."""

    pixels: Pixels
    digests: np.ndarray
    ids: Sequence[str]
    labels: np.ndarray
    splits: np.ndarray
    classes: Sequence[str]
    preprocessing: Preprocessing
    groups: np.ndarray | None = None
    notes: Sequence[str] = ()
    thumbnails: Pixels | None = None  # small, grey and whole; None where the pixels serve
    skipped: Mapping[str, Sequence[str]] = field(default_factory=dict)  # names, by why they are not used

    @cached_property
    def fingerprint(self) -> str:
        """Equal for all the splits and folds that are drawn from these images."""
        content = hashlib.sha256(json.dumps([list(self.classes), self.preprocessing.essentials()]).encode())
        content.update(self.digests.tobytes() + self.labels.tobytes() + self.splits.tobytes())
        return content.hexdigest()[:16]


def digest(image: np.ndarray) -> int:
    """64 bits that are equal for images with equal pixels."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(image).data).digest()[:8], "little")


def from_arrays(parts: dict[int, tuple[np.ndarray, np.ndarray]], classes: Sequence[str]) -> Source:
    """A source from {split: (uint8 images [n, side, side, C], class indices [n])}."""
    pixels = np.ascontiguousarray(np.concatenate([images for images, _ in parts.values()]))
    sizes = {split: len(labels) for split, (_, labels) in parts.items()}
    return Source(
        pixels=pixels,
        digests=np.fromiter(map(digest, pixels), np.uint64, len(pixels)),
        ids=[f"{SPLIT_NAMES[split]}/{index:05d}" for split, size in sizes.items() for index in range(size)],
        labels=np.concatenate([labels for _, labels in parts.values()]).astype(np.int64),
        splits=np.repeat(list(sizes), list(sizes.values())),
        classes=classes,
        preprocessing=Preprocessing(size=pixels.shape[1], channels=pixels.shape[3]),
    )
