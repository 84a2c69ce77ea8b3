"""From one loss per sample to one number. With nothing to count, a mean is a differentiable 0."""

from torch import Tensor

from losslab.losses.precision import tiny

REDUCTIONS = ("mean", "sum", "none")


def mean(total: Tensor, count: Tensor) -> Tensor:
    return total / count.clamp_min(1)


def reduce(losses: Tensor, shares: Tensor, reduction: str) -> Tensor:
    """`shares` weigh the losses, and a mean divides by their sum."""
    if reduction == "mean":
        shares = shares / shares.sum().clamp_min_(tiny(shares))
    return shares * losses if reduction == "none" else (shares * losses).sum()
