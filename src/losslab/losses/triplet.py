import math
from functools import partial

import torch
from torch import Tensor, nn

from losslab.losses.arguments import choice, number
from losslab.losses.geometry import checked_labels, offsets, squared_distances, unit_length
from losslab.losses.mining import (
    Miner,
    distance_weighted_triplets,
    hard_triplets,
    pair_masks,
    random_triplets,
    semihard_triplets,
)
from losslab.losses.precision import full_precision
from losslab.losses.reduction import mean


class TripletLoss(nn.Module):
    """L = mean of [d(a,p)² − d(a,n)² + m]+, on embeddings [B, D] scaled to unit length.

    After Schroff et al. 2015. `mining="all"` takes every triplet, and the other kinds one per anchor.
    """

    def __init__(self, margin: float = 0.2, mining: str = "semihard") -> None:
        super().__init__()
        self.margin = number("margin", margin, at_least=0)
        miners: dict[str, Miner] = {
            "semihard": partial(semihard_triplets, margin=self.margin),
            "random": random_triplets,
            "hard": hard_triplets,
            "distance": distance_weighted_triplets,
        }
        self.miner = miners.get(choice("mining", mining, (*miners, "all")))

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels, unit = checked_labels(input, target), unit_length(input)
        if self.miner is None:
            return _over_all_triplets(unit, labels, self.margin)
        partners, valid = self.miner(unit, labels)
        apart = offsets(unit, partners)
        to_positive, to_negative = (apart * apart).sum(2)
        return mean((valid * (to_positive - to_negative + self.margin).relu()).sum(), valid.sum())


def _over_all_triplets(unit: Tensor, labels: Tensor, margin: float) -> Tensor:
    """The mean over up to B³ triplets, in B² memory.

    Sort an anchor's d(a,p)² + m together with its d(a,n)². A triplet is active when its negative comes before
    its positive. So the sum of the hinges is a weighted sum of the sorted values: each positive counts once
    for every negative before it, and each negative counts against once for every positive after it.
    """
    positives, negatives = pair_masks(labels, unit.dtype)
    values = squared_distances(unit).add_(positives, alpha=margin)
    with torch.no_grad():
        order = _argsort(values.clone().fill_diagonal_(-math.inf))[:, 1:]  # without the anchor itself
        is_positive = positives.gather(1, order)
        positives_so_far, total = is_positive.cumsum(1), is_positive.sum(1, keepdim=True)
        negatives_so_far = torch.arange(1, len(unit), device=unit.device) - positives_so_far
        counts = torch.lerp(positives_so_far - total, negatives_so_far, is_positive)
        counts = torch.zeros_like(values).scatter_(1, order, counts)
    return mean((counts * values).sum(), (total.squeeze(1) * negatives.sum(1)).sum())


def _argsort(rows: Tensor) -> Tensor:
    """On a CPU, NumPy's vectorised sort is several times faster than torch's."""
    if rows.is_cpu and not torch.compiler.is_compiling():
        return torch.from_numpy(rows.numpy().argsort(1))
    return rows.argsort(1)
