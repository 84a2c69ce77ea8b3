from collections.abc import Callable

import torch
from torch import Tensor, nn

from losslab.losses.arguments import Numbers, class_sizes, integer, number
from losslab.losses.cross_entropy import CrossEntropyLoss


class ClassBalancedLoss(nn.Module):
    """The loss `base` with class weights (1 − b) / (1 − b^n_c), scaled to sum to K. b is `overlap`.

    After Cui et al. 2019. `base` is any loss with a `weight` per class (cross-entropy by default), or a
    function that makes one from `class_counts`. The weights multiply any that it already has.

    Reweighting is deferred (Cao et al. 2019) for `start_epoch` epochs or, if that is None, for
    `start_fraction` of `max_epochs`. Call `set_epoch` before each epoch.
    """

    plain: Tensor
    balanced: Tensor

    def __init__(
        self,
        class_counts: Numbers,
        base: nn.Module | Callable[..., nn.Module] | None = None,
        overlap: float = 0.9999,
        *,
        start_epoch: int | None = None,
        start_fraction: float = 0.0,
        max_epochs: int | None = None,
    ) -> None:
        super().__init__()
        sizes = class_sizes(class_counts)
        overlap = number("overlap", overlap, at_least=0, below=1)
        # In float32, 1 − b keeps only three digits at b = 0.9999.
        weights = sizes.new_tensor([(1 - overlap) / (1 - overlap**n) for n in sizes.tolist()])
        self.start_epoch = _start(start_epoch, start_fraction, max_epochs)
        self.base = _weighable(base, class_counts)
        plain = self.base.weight if isinstance(self.base.weight, Tensor) else torch.ones_like(weights)
        if len(plain) != len(sizes):
            raise ValueError(
                f"base.weight must have one number for each of {len(sizes)} classes, not {len(plain)}"
            )
        self.register_buffer("plain", plain.clone())
        self.register_buffer("balanced", plain * weights / weights.mean())
        self.base.weight = torch.empty_like(self.balanced)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        # In place, since a captured graph keeps reading the same memory.
        self.base.get_buffer("weight").copy_(self.balanced if epoch >= self.start_epoch else self.plain)
        if set_epoch := getattr(self.base, "set_epoch", None):
            set_epoch(epoch)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return self.base(input, target)


def _weighable(base: nn.Module | Callable[..., nn.Module] | None, class_counts: Numbers) -> nn.Module:
    if base is None:
        return CrossEntropyLoss()
    loss = base(class_counts=class_counts) if callable(base) and not isinstance(base, nn.Module) else base
    if not isinstance(loss, nn.Module) or "weight" not in loss._buffers:
        raise ValueError(
            f"base must be a loss that keeps class weights in a buffer named weight, not {loss!r}"
        )
    return loss


def _start(start_epoch: int | None, start_fraction: float, max_epochs: int | None) -> int:
    fraction = number("start_fraction", start_fraction, at_least=0, below=1)
    if start_epoch is None:
        if not fraction:
            return 0
        if max_epochs is None:
            raise ValueError(f"max_epochs must be given with start_fraction={fraction}")
        return int(round(fraction * integer("max_epochs", max_epochs, at_least=1), 9))
    start_epoch = integer("start_epoch", start_epoch, at_least=0)
    if max_epochs is not None and start_epoch >= max_epochs:
        raise ValueError(f"start_epoch must be below the number of epochs, {max_epochs}, not {start_epoch}")
    return start_epoch
