"""Seeded k-means on the embeddings' own device, with several starts sharing each matrix product."""

import math

import torch
from torch import Tensor

from losslab.metrics.products import products

MAX_ITERATIONS = 100
SETTLED = 1e-4  # the share by which the squared distances must still fall for a start to go on
BLOCK_CELLS = 2**24


def kmeans(points: Tensor, k: int, seed: int = 0) -> Tensor:
    """The cluster of each unit-length point [N, D]: the best of several starts of Lloyd's algorithm."""
    # Restarts matter when k is small. With many clusters, the luck of each averages out.
    starts = max(1, min(8, 80 // k))
    centres = _spread_out(points, k, starts, torch.Generator().manual_seed(seed))
    best, lowest = points.new_zeros(len(points), dtype=torch.long), math.inf
    previous = points.new_full((starts,), math.inf)
    sums, before = torch.zeros_like(centres), None
    for iteration in range(MAX_ITERATIONS):
        cost, clusters = _assign(points, centres)
        if (value := cost.min().item()) < lowest:
            best, lowest = clusters[cost.argmin()], value
        # A start also ends when its present pace would not catch the leader in the iterations left.
        pace = previous - cost
        alive = (pace > SETTLED * cost) & (cost - pace * (MAX_ITERATIONS - iteration) < lowest)
        if not alive.any():
            break
        centres, sums, clusters, previous = centres[alive], sums[alive], clusters[alive], cost[alive]
        counts = torch.stack([row.bincount(minlength=k) for row in clusters])[..., None]
        for start, row in enumerate(clusters):
            if before is None:
                sums[start].index_add_(0, row, points)
            else:  # few points change cluster, so only those are added up again
                old = before[alive][start]
                moved = (row != old).nonzero()[:, 0]
                sums[start].index_add_(0, row[moved], points[moved])
                sums[start].index_add_(0, old[moved], points[moved], alpha=-1)
        centres, before = torch.where(counts > 0, sums / counts.clamp(min=1), centres), clusters
    return best


def _assign(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """For centres [S, k, D]: each start's sum of squared distances [S], and its clusters [S, N]."""
    flat = centres.flatten(0, 1)
    offset = flat.square().sum(1) + 1
    nearest = [
        products(block, -2 * flat, offset).unflatten(1, centres.shape[:2]).min(2)
        for block in points.split(max(1, BLOCK_CELLS // len(flat)))
    ]
    cost = torch.cat([each.values for each in nearest]).clamp(min=0).sum(0)
    return cost, torch.cat([each.indices for each in nearest]).T.contiguous()


def _spread_out(points: Tensor, k: int, starts: int, generator: torch.Generator) -> Tensor:
    """Greedy k-means++ on a sample of the points. Gives centres [starts, k, D]."""
    sample = points[torch.randperm(len(points), generator=generator)[: max(1024, 16 * k)].to(points.device)]
    tries = 2 + int(math.log(k)) if k <= 1000 else 1
    draws = torch.rand(k, starts, tries, generator=generator).to(points.device)
    every = torch.arange(starts, device=points.device)
    nearest = sample.new_full((starts, len(sample)), 4.0)
    chosen = every.new_empty(starts, k)  # a list of small tensors would fragment the heap by gigabytes
    for index, draw in enumerate(draws):
        total = nearest.cumsum(1)
        candidates = torch.searchsorted(total, draw * total[:, -1:]).clamp(max=len(sample) - 1)
        after = (2 - 2 * sample[candidates] @ sample.T).clamp(min=0).minimum(nearest[:, None])
        pick = after.sum(2).argmin(1)
        nearest = after[every, pick]
        chosen[:, index] = candidates[every, pick]
    return sample[chosen]
