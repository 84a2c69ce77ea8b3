"""One triplet per anchor, chosen with static shapes and torch's global random generator.

A miner takes unit-length embeddings [B, D] and labels [B]. Its choice is never differentiated.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from losslab.losses.geometry import squared_distances

FLOOR = 0.5  # nearer negatives all get the same weight, or the noisiest would always be drawn
CUTOFF = 1.4


class Triplets(NamedTuple):
    partners: Tensor  # [2, B]: each anchor's positive, then its negative
    valid: Tensor  # [B]: false where the batch lacks either, and the partners mean nothing


Miner = Callable[[Tensor, Tensor], Triplets]


def random_triplets(unit: Tensor, labels: Tensor) -> Triplets:
    positives, negatives = pair_masks(labels, unit.dtype)
    return _triplets(_draw(positives), _draw(negatives), labels)


def hard_triplets(unit: Tensor, labels: Tensor) -> Triplets:
    """The farthest positive and the nearest negative (Hermans et al. 2017)."""
    positives, negatives = pair_masks(labels, unit.dtype)
    squared = squared_distances(unit.detach())
    # No squared distance exceeds 4, so a bonus of 5 puts every candidate first.
    farthest = positives.mul_(5).add_(squared).argmax(1)
    return _triplets(farthest, negatives.mul_(5).sub_(squared).argmax(1), labels)


def semihard_triplets(unit: Tensor, labels: Tensor, margin: float) -> Triplets:
    """A random positive, and a random negative with d(a,p) < d(a,n) < d(a,p) + margin, or else any."""
    positives, negatives = pair_masks(labels, unit.dtype)
    positive = _draw(positives)
    distances = squared_distances(unit.detach()).clamp_min_(0).sqrt_()
    beyond = distances.sub_(distances.gather(1, positive[:, None]))
    in_band = beyond.clone().gt_(0).mul_(beyond.lt_(margin)).mul_(negatives)
    return _triplets(positive, _draw(_or_else(in_band, negatives)), labels)


def distance_weighted_triplets(unit: Tensor, labels: Tensor, cutoff: float | None = CUTOFF) -> Triplets:
    """A random positive, and a negative drawn with weight u^(2−D) (1 − u²/4)^((3−D)/2), u = max(d, 0.5).

    That is the inverse of the density of distances on a sphere (Wu et al. 2017). Negatives beyond `cutoff`
    are dropped; an anchor with none nearer takes any.
    """
    positives, negatives = pair_masks(labels, unit.dtype)
    size = unit.shape[1]
    squared = squared_distances(unit.detach())
    near = negatives if cutoff is None else squared.clone().lt_(cutoff**2).mul_(negatives)
    squared.clamp_(FLOOR**2, 4 - 1e-6)
    log_weights = torch.rsub(squared, 1, alpha=0.25).log_().mul_((3 - size) / 2)
    log_weights.add_(squared.log_(), alpha=(2 - size) / 2)
    weights = log_weights.add_(near - 1, alpha=1e30).softmax(1).mul_(near)
    return _triplets(_draw(positives), _draw(_or_else(weights, negatives)), labels)


def different_class(labels: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, B] of 0 and 1 and not of booleans, since a CPU multiplies much faster than it selects."""
    return (labels[:, None] != labels).to(dtype)


def pair_masks(labels: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The positive pairs and the negative pairs."""
    negatives = different_class(labels, dtype)
    return (1 - negatives).fill_diagonal_(0), negatives


def _or_else(weights: Tensor, fallback: Tensor) -> Tensor:
    """Fill the rows of `weights` that are all zero from `fallback`."""
    return weights.addcmul_(fallback, weights.sum(1, keepdim=True).eq_(0))


def _draw(weights: Tensor) -> Tensor:
    """One column per row, in proportion to `weights`, which this overwrites. Uses B random numbers."""
    running = weights.cumsum_(1)
    point = (1 - torch.rand(len(running), 1, device=running.device)) * running[:, -1:]
    return torch.searchsorted(running, point).squeeze(1).clamp_max_(len(running) - 1)


def _triplets(positive: Tensor, negative: Tensor, labels: Tensor) -> Triplets:
    anchor = torch.arange(len(labels), device=labels.device)
    valid = (labels[positive] == labels) & (positive != anchor) & (labels[negative] != labels)
    return Triplets(torch.stack([positive, negative]), valid)
