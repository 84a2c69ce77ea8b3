import math

import torch
from torch import Tensor, nn

from losslab.losses.arguments import Numbers, choice, flag, integer, number, per_class
from losslab.losses.logit_loss import check_classes
from losslab.losses.precision import full_precision, tiny
from losslab.losses.reduction import REDUCTIONS, reduce


class DiceLoss(nn.Module):
    """L = 1 − (2 Σ P·Y + s) / (Σ P + Σ Y + s), with s = `smooth`.

    After Milletari et al. 2016, without their squares. For masks the sums run over the pixels of each sample
    and class, and with `over_batch` over the samples too. For class labels they always run over the batch.
    The mean is over the classes that the target holds, unless `classes` is "all".

    multiclass: P = softmax of [B, K, ...]; the target is labels [B, ...], or Y itself.
    binary: P = sigmoid of [B, ...]; the target is Y. "auto" means binary for [B] and [B, 1, ...].
    With `from_logits=False`, the input is P. `reduction="none"` gives [B, K], or [K] for sums over the batch.
    """

    weight: Tensor | None

    def __init__(
        self,
        smooth: float = 1e-6,
        *,
        mode: str = "auto",
        from_logits: bool = True,
        over_batch: bool = False,
        classes: str = "present",
        weight: Numbers | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        self.smooth = number("smooth", smooth, at_least=0)
        self.mode = choice("mode", mode, ("auto", "binary", "multiclass"))
        self.from_logits = flag("from_logits", from_logits)
        self.over_batch = flag("over_batch", over_batch)
        self.classes = choice("classes", classes, ("present", "all"))
        self.register_buffer("weight", None if weight is None else per_class("weight", weight))
        self.ignore_index = integer("ignore_index", ignore_index)
        self.reduction = choice("reduction", reduction, REDUCTIONS)

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        binary = self.mode == "binary" or (self.mode == "auto" and (input.ndim == 1 or input.shape[1] == 1))
        p, y = self._binary(input, target) if binary else self._multiclass(input, target)
        over = (0, 2) if self.over_batch or p.shape[2] == 1 else (2,)
        size = y.sum(over)
        both = p.sum(over) + size + self.smooth
        # Written as one fraction, so that an empty prediction of an empty target costs 0 even at s = 0.
        losses = (both - 2 * (p * y).sum(over) - self.smooth) / both.clamp_min(math.sqrt(tiny(both)))
        shares = (size > 0).to(p.dtype) if self.classes == "present" else torch.ones_like(size)
        if self.weight is not None:
            check_classes("weight", self.weight, p)
            shares = shares * self.weight.to(p.dtype)
        return reduce(losses, shares, self.reduction)

    def _binary(self, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """P and Y as [B, 1, pixels], both 0 where ignored."""
        if input.squeeze().shape != target.squeeze().shape:
            raise ValueError(
                f"target must have the input's shape, {list(input.shape)}, not {list(target.shape)}"
            )
        shape = (len(input), 1, math.prod(input.shape[1:]))
        p = (input.sigmoid() if self.from_logits else input).reshape(shape)
        y = target.reshape(shape).to(p.dtype)
        kept = y != self.ignore_index
        return p * kept, y * kept

    def _multiclass(self, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """P and Y as [B, K, pixels], both 0 where ignored."""
        shape = list(input.shape)
        if len(shape) < 2 or shape[1] < 2:
            raise ValueError(
                f"input must be [B, K, ...] with at least 2 classes in multiclass mode, not {shape}"
            )
        p = input.softmax(1) if self.from_logits else input
        if target.shape == input.shape:
            if self.mode == "auto" and input.ndim == 3:
                raise ValueError(
                    f"mode must be binary or multiclass, since {shape} may be [B, H, W] or [B, K, N]"
                )
            y = target.to(p.dtype)
        elif list(target.shape) == [shape[0], *shape[2:]] and not target.is_floating_point():
            labels = target.long().unsqueeze(1)
            kept = labels != self.ignore_index
            p, y = p * kept, torch.zeros_like(p).scatter_(1, labels * kept, kept.to(p.dtype))
        else:
            raise ValueError(
                f"target must be integer labels {[shape[0], *shape[2:]]} or one mask per class {shape}, "
                f"not {target.dtype} {list(target.shape)}"
            )
        flat = (*shape[:2], math.prod(shape[2:]))
        return p.reshape(flat), y.reshape(flat)
