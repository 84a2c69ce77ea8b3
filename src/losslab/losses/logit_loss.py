"""What the cross-entropy family shares: kinds of target, class weights, ignored labels and reduction."""

from typing import TypedDict

import torch
from torch import Tensor, nn

from losslab.losses.arguments import Numbers, choice, integer, per_class
from losslab.losses.precision import full_precision
from losslab.losses.reduction import REDUCTIONS, reduce
from losslab.losses.scores import log_probability


class Options(TypedDict, total=False):
    """The keyword arguments that every loss of the family hands on to `LogitLoss`."""

    weight: Numbers | None
    ignore_index: int
    reduction: str


class LogitLoss(nn.Module):
    """A loss of the form `cost(score of the true class)`. The scores are log-probabilities by default.

    Logits are [B, K] or [B, K, ...]. The target is class labels, shaped like the logits without K, or
    probabilities shaped like the logits, which give the expected loss over the true class.

    `weight` (one per class), `ignore_index` and `reduction` act as in `F.cross_entropy`, except that the
    mean over no samples is 0 and not NaN. Weights multiply the finished cost.
    """

    weight: Tensor | None

    def __init__(
        self, *, weight: Numbers | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.register_buffer("weight", None if weight is None else per_class("weight", weight))
        self.ignore_index = integer("ignore_index", ignore_index)
        self.reduction = choice("reduction", reduction, REDUCTIONS)

    def scores(self, logits: Tensor, picked: Tensor | None) -> Tensor:
        """The score of the classes `picked` [B, 1, ...], or of every class if that is None."""
        return log_probability(logits, picked)

    def cost(self, score: Tensor, /) -> Tensor:
        return -score

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        self._check_shapes(input, target)
        if target.is_floating_point():
            costs = target.to(input.dtype) * self.cost(self.scores(input, None))
            costs = (costs if self.weight is None else costs * along_classes(self.weight, costs)).sum(1)
            return reduce(costs, torch.ones_like(costs), self.reduction)
        target = target.long().unsqueeze(1)
        kept = target != self.ignore_index
        labels = kept * target
        shares = (kept if self.weight is None else kept * self.weight[labels]).to(input.dtype)
        scores = self.scores(input, labels).where(kept, 0)  # an ignored score may be infinite
        loss = reduce(self.cost(scores), shares, self.reduction)
        return loss.squeeze(1) if loss.ndim else loss

    def _check_shapes(self, logits: Tensor, target: Tensor) -> None:
        shape = list(logits.shape)
        if len(shape) < 2 or shape[1] < 2:
            raise ValueError(f"logits must be [B, K, ...] with at least 2 classes, not {shape}")
        labels = [shape[0], *shape[2:]]
        if list(target.shape) != (shape if target.is_floating_point() else labels):
            raise ValueError(
                f"target must be integer labels {labels} or probabilities {shape}, "
                f"not {target.dtype} {list(target.shape)}"
            )
        if self.weight is not None:
            check_classes("weight", self.weight, logits)


def check_classes(name: str, values: Tensor, logits: Tensor) -> None:
    if len(values) != logits.shape[1]:
        raise ValueError(
            f"{name} must have one number for each of {logits.shape[1]} classes, not {len(values)}"
        )


def along_classes(values: Tensor, logits: Tensor) -> Tensor:
    """Shape one value per class so that it broadcasts against [B, K, ...]."""
    return values.to(logits.dtype).view(-1, *[1] * (logits.ndim - 2))
