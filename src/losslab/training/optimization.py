"""The optimizer and its scheduler, in the form that Lightning takes them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any, Literal

from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import CyclicLR, LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from losslab.errors import UserError
from losslab.scoreboard import METRICS, mode
from losslab.training.schedules import Constant

FUSED = (Adam, AdamW, SGD)


@dataclass(frozen=True)
class Optimization:
    """`optimizer` takes parameter groups. `scheduler` is one of our schedules, or takes the optimizer."""

    optimizer: Callable[..., Optimizer] = AdamW
    scheduler: Constant | Callable[..., LRScheduler] | None = None
    interval: Literal["epoch", "step"] | None = None  # None: each epoch, unless it is made for steps
    monitor: str = "val/f1"  # for ReduceLROnPlateau

    def build(self, groups: list[dict[str, Any]], steps_per_epoch: float, steps: float, *, fuse: bool) -> Any:
        """What `configure_optimizers` returns."""
        make = _flat(self.optimizer)
        if make.func in FUSED and not make.keywords.keys() & {"fused", "foreach", "differentiable"}:
            make = partial(make, fused=fuse or None)
        optimizer = make(groups)
        if (schedule := self.scheduler) is None:
            return {"optimizer": optimizer}
        if isinstance(schedule, Constant):
            epochs = steps / steps_per_epoch
            scheduler: LRScheduler = LambdaLR(optimizer, lambda step: schedule(step, steps_per_epoch, epochs))
            interval = "step"
        else:
            by_step = _flat(schedule).func in (OneCycleLR, CyclicLR)
            interval = self.interval or ("step" if by_step else "epoch")
            length = steps if interval == "step" else -(-steps // steps_per_epoch)
            scheduler = self._from_torch(_flat(schedule), optimizer, length)
        timing = {"interval": interval, "monitor": self.monitor, "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **timing}}

    def _from_torch(self, make: "partial[LRScheduler]", optimizer: Optimizer, length: float) -> LRScheduler:
        """Arguments that follow from the length of training or from the metric may be left out."""
        facts: dict[str, Any] = {"T_max": length, "total_steps": length}
        if "epochs" in make.keywords:
            del facts["total_steps"]
        if make.func is ReduceLROnPlateau:
            metric = self.monitor.removeprefix("val/")
            facts["mode"] = mode(metric) if metric in METRICS else "min"
            if metric in METRICS and make.keywords.get("mode", facts["mode"]) != facts["mode"]:
                raise UserError(
                    f"scheduler.mode={make.keywords['mode']} is the wrong way round for {self.monitor}. "
                    "Leave it out, or name another scheduler.monitor, such as val/nll."
                )
        given = {
            key: value for key, value in facts.items() if key in signature(make).parameters
        } | make.keywords
        if "schedulers" in given:  # as SequentialLR has
            given["schedulers"] = [
                self._from_torch(_flat(each), optimizer, length) for each in given["schedulers"]
            ]
        scheduler = make(optimizer=optimizer, **given)
        if not isinstance(scheduler, LRScheduler):
            raise UserError(f"The scheduler should be a torch LRScheduler, not a {type(scheduler).__name__}.")
        return scheduler


def _flat(make: Callable[..., Any]) -> "partial[Any]":
    """One partial for any number around each other. Python itself merges them only sometimes."""
    if not isinstance(make, partial):
        return partial(make)
    inner = _flat(make.func)
    return partial(inner.func, *inner.args, *make.args, **inner.keywords | make.keywords)
