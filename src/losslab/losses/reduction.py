"""From one loss per sample to one number."""

from torch import Tensor

REDUCTIONS = ("mean", "sum", "none")


def mean(total: Tensor, count: Tensor) -> Tensor:
    """total / count, and a differentiable 0 when there is nothing to count."""
    return total / (count + (count == 0))


def reduce(losses: Tensor, shares: Tensor, reduction: str) -> Tensor:
    """`losses` are already multiplied by `shares`, the weight of each in the mean."""
    if reduction == "mean":
        return mean(losses.sum(), shares.sum())
    return losses.sum() if reduction == "sum" else losses
