"""Finding images that were re-saved, resized, shifted, mirrored or exposed again.

An image is described by the magnitudes of its low frequencies, which none of those changes moves much. No
one distance suits all sets, so a pair is measured against how near its two images are to their other
neighbours. docs/data.md has the figures behind the constants.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from losslab.data.cache import cache_folder
from losslab.data.images import THUMBNAIL
from losslab.data.source import Pixels, Source
from losslab.errors import UserError
from losslab.storage.atomic import atomic_path

VERSION = 1  # raise it whenever other pairs would be found
HIGHEST_FREQUENCY = 12  # cycles per image
NEIGHBOUR, NEARER_BY = 20, 0.6  # a near-copy is within this share of the distance to that neighbour
LEAST_DISTANCE = 0.05  # to that neighbour, which in a burst of frames is a near-copy too
SAME_RMS, SAME_PEAK = 2.0, 8.0  # grey levels by which a re-saved or resized copy differs, at 16 x 16 pixels
ALL_PAIRS, CELL, CELLS_EACH = (
    6000,
    400,
    3,
)  # beyond ALL_PAIRS images, each meets only those in its nearest cells
BLOCK, ROWS = 2048, 256


class Pairs(NamedTuple):
    rows: np.ndarray  # [M, 2], the most alike first
    same: np.ndarray  # [M]: whether one is merely the other re-saved or resized


def near_copies(source: Source) -> Pairs:
    """Of identical images, the first stands for all."""
    key = hashlib.sha256(b"%d" % VERSION + source.digests.tobytes()).hexdigest()[:24]
    path = cache_folder() / "near_copies" / f"{key}.npy"
    try:
        found = np.load(path)
    except (OSError, ValueError, EOFError):
        distinct = np.sort(np.unique(source.digests, return_index=True)[1])
        found = _search(source.pixels if source.thumbnails is None else source.thumbnails, distinct)
        with suppress(UserError), atomic_path(path) as partial, partial.open("wb") as file:
            np.save(file, found)
    return Pairs(found[:, :2], found[:, 2].astype(bool))


def _search(images: Pixels, rows: np.ndarray) -> np.ndarray:
    if len(rows) < 3:
        return np.empty((0, 3), np.int64)
    # In a smooth image, compression is most of the frequencies. Its coarse pixels still match its copy's.
    blocks = [(_describe(grey), F.avg_pool2d(grey, 4).flatten(1)) for grey in _grey(images, rows)]
    by_frequencies, by_pixels = (_close_pairs(torch.cat(points)) for points in zip(*blocks, strict=True))
    pairs = np.sort(rows[np.r_[by_frequencies, by_pixels]], axis=1)
    first = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
    sides = zip(*(_grey(images, side) for side in pairs[first].T), strict=True)
    same = np.concatenate([np.empty(0, bool), *(_are_same(*each) for each in sides)])
    return np.c_[pairs[first], same][same | (first < len(by_frequencies))]


def _close_pairs(points: Tensor) -> np.ndarray:
    """Rows [M, 2] that are much nearer to each other than to their other neighbours, the nearest first."""
    points -= points.mean(0)
    points = F.normalize(points.div_(points.square().mean(0).sqrt() + 1e-6), out=points)
    usual, found = torch.full((len(points),), 2.0), []
    for cell in _cells(points):
        # Finding the nearest 20 takes longer than the products, so only the nearest of each stride competes.
        stride = min(8, 1 + len(cell) // 200)
        members = F.pad(points[cell], (0, 0, 0, -len(cell) % stride))
        for start in range(0, len(cell), ROWS):
            own = cell[start : start + ROWS]
            similarity = members[start : start + len(own)] @ members.T
            similarity.diagonal(start).fill_(-1)
            similarity[:, len(cell) :] = -1
            strides = similarity.view(len(own), stride, -1)
            nearest, places = strides.amax(1).topk(min(NEIGHBOUR, len(cell) // 2))
            usual[own] = usual[own].minimum(farthest := (1 - nearest[:, -1]).clamp(min=LEAST_DISTANCE))
            near = 1 - nearest < NEARER_BY * farthest[:, None]  # which holds for at least one of a pair
            row, place = near.nonzero()[:, 0], places[near]
            others = strides[row, :, place].argmax(1) * strides.shape[2] + place
            found.append((own[row], cell[others], 1 - nearest[near]))
    one, other, distance = map(torch.cat, zip(*found, strict=True))
    share, order = (distance / (usual[one] * usual[other]).sqrt()).sort(stable=True)
    return torch.stack([one, other], 1)[order[share < NEARER_BY]].numpy()


def _grey(images: Pixels, rows: np.ndarray) -> Iterator[Tensor]:
    """Blocks of [n, 1, THUMBNAIL, THUMBNAIL]."""
    for start in range(0, len(rows), BLOCK):
        grey = torch.from_numpy(images[rows[start : start + BLOCK]]).float().mean(3)[:, None]
        yield (
            grey
            if grey.shape[2] == THUMBNAIL
            else F.interpolate(grey, THUMBNAIL, mode="bilinear", antialias=True)
        )


def _describe(grey: Tensor) -> Tensor:
    window, cycles = (
        torch.hann_window(THUMBNAIL + 2, periodic=False)[1:-1],
        torch.arange(HIGHEST_FREQUENCY + 1),
    )
    spectrum = torch.fft.rfft2((grey - grey.mean((2, 3), keepdim=True))[:, 0] * (window[:, None] * window))
    radius = (cycles[:, None] ** 2 + cycles**2).sqrt()
    # A mirror swaps the two diagonal directions, so only their sum and their gap count.
    rising, falling = ((spectrum[:, rows, : len(cycles)].abs() * radius).sqrt() for rows in (cycles, -cycles))
    used = (radius > 1) & (radius <= HIGHEST_FREQUENCY)
    diagonal = used & (cycles[:, None] * cycles > 0)
    return F.normalize(torch.cat([(rising + falling)[:, used], (rising - falling).abs()[:, diagonal]], 1))


def _cells(points: Tensor) -> Iterator[Tensor]:
    """Overlapping sets of rows, such that near points share one: the clusters of a rough k-means."""
    if len(points) <= ALL_PAIRS:
        yield torch.arange(len(points))
        return
    count = len(points) // CELL
    sample = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[: 40 * count]]
    centres = sample[:count]
    for _ in range(4):
        nearest = torch.cat([(block @ centres.T).argmax(1) for block in sample.split(BLOCK)])
        centres = F.normalize(torch.zeros_like(centres).index_add_(0, nearest, sample))
    homes = torch.cat(
        [(block @ centres.T).topk(CELLS_EACH).indices for block in points.split(BLOCK)]
    ).flatten()
    for cell in (homes.argsort(stable=True) // CELLS_EACH).split(homes.bincount().tolist()):
        yield from (part for part in cell.tensor_split(1 + len(cell) // (2 * ALL_PAIRS)) if len(part) > 2)


def _are_same(one: Tensor, other: Tensor) -> np.ndarray:
    gap = F.avg_pool2d(one - other, 2).flatten(1)
    rms, contrast = gap.square().mean(1).sqrt(), F.avg_pool2d(one, 2).flatten(1).std(1)
    return ((rms <= (contrast / 8).clamp(max=SAME_RMS)) & (gap.abs().amax(1) <= SAME_PEAK)).numpy()
