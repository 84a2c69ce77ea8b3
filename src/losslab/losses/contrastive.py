from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from losslab.losses.arguments import number
from losslab.losses.geometry import checked_labels, squared_distances, unit_length
from losslab.losses.mining import different_class
from losslab.losses.precision import full_precision


class ContrastiveLoss(nn.Module):
    """L = mean over all pairs of ½ d² within a class, and ½ [m − d]+² between classes.

    After Hadsell et al. 2006, on embeddings [B, D] scaled to unit length. Differentiable once.
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.margin = number("margin", margin, above=0)

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels = checked_labels(input, target)
        return _Springs.apply(unit_length(input), labels, self.margin)


class _Springs(torch.autograd.Function):
    """Each pair is a spring with energy ½ stretch². Its force, written out, halves autograd's time."""

    @staticmethod
    def forward(ctx: Any, unit: Tensor, labels: Tensor, margin: float) -> Tensor:
        distances = squared_distances(unit).clamp_min_(1e-12).sqrt_()
        # Within a class the stretch is d. Between classes it is d − max(d, m), which is −[m − d]+.
        between = different_class(labels, unit.dtype).mul_(distances.clamp_min(margin))
        stretch = between.neg_().add_(distances).fill_diagonal_(0)
        ctx.pairs = max(len(unit) * (len(unit) - 1), 1)
        energy = torch.linalg.vector_norm(stretch, dim=1).square_().sum()
        ctx.save_for_backward(unit, stretch.div_(distances))
        return energy / (2 * ctx.pairs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        unit, stiffness = ctx.saved_tensors
        return (stiffness @ unit).mul_(gradient * (-2 / ctx.pairs)), None, None
