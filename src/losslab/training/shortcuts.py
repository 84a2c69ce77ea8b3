"""Callbacks that save operations. They follow the share of steps done, and so treat every loss alike."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pytorch_lightning import Callback, Trainer
from torch.optim import Optimizer

from losslab.errors import UserError


def _progress(trainer: Trainer) -> float:
    return (trainer.global_step + 0.5) / trainer.estimated_stepping_batches


class ProgressiveResizing(Callback):
    """Images shrink to each of `scales` times their side, `until` that share of training is done."""

    def __init__(self, scales: Sequence[float], until: Sequence[float]) -> None:
        if not all(0 < each <= 1 for each in scales):
            raise ValueError(f"scales must be above 0 and at most 1, not {scales}")
        if len(until) != len(scales) or any(start >= end for start, end in pairwise([0, *until, 1])):
            raise ValueError(f"until must have one share for each scale, rising from 0 to 1, not {until}")
        self.phases = list(zip(until, scales, strict=True))

    def check(self, module: Any) -> None:
        if module.model is not module.model.whole or hasattr(module.model.backbone, "set_input_size"):
            raise UserError(
                "Progressive resizing cannot work on cached frozen layers or a transformer, which have one "
                "size. Add callbacks.progressive_resizing=null."
            )

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        scale = next((scale for until, scale in self.phases if _progress(trainer) < until), 1)
        size = max(8, round(scale * pl_module.model.architecture.input_size))
        if size != pl_module.model.training_size:
            pl_module.model.training_size = size
            pl_module.forget_graph()

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.model.training_size = None


class LateFreezing(Callback):
    """The backbone's `layer` stops learning `after` that share of training, which spares its gradients."""

    def __init__(self, layer: str, after: float) -> None:
        if not 0 < after <= 1:
            raise ValueError(f"after must be above 0 and at most 1, not {after}")
        self.layer, self.after = layer, after
        self._frozen: list[Any] = []

    def check(self, module: Any) -> None:
        layers = dict(module.model.backbone.named_modules())
        if self.layer not in layers:
            names = ", ".join(name for name in layers if name and name.count(".") < 2)[:200]
            raise UserError(
                f"callbacks.late_freezing.layer={self.layer} is not among the layers that train: {names}."
            )

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if not self._frozen and _progress(trainer) > self.after:
            weights = pl_module.model.backbone.get_submodule(self.layer).parameters()
            self._frozen = [weight for weight in weights if weight.requires_grad]
            for weight in self._frozen if trainer.world_size == 1 else ():  # DDP waits for every gradient
                weight.requires_grad_(False)
                pl_module.forget_graph()

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: Any, optimizer: Optimizer) -> None:
        for weight in self._frozen:
            weight.grad = None

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        while self._frozen:
            self._frozen.pop().requires_grad_()
