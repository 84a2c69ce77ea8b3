"""Learning-rate schedules. Each maps a place in training to a factor on the optimizer's rate."""

import math
from collections.abc import Sequence


class Constant:
    """`warmup` is the share of training over which the factor rises in a straight line from 0 to 1."""

    def __init__(self, warmup: float = 0.0) -> None:
        if not 0 <= warmup < 1:
            raise ValueError(f"warmup is a share of training, at least 0 and below 1, not {warmup}")
        self.warmup = warmup

    def __call__(self, step: int, steps_per_epoch: float, epochs: float) -> float:
        progress = (step + 0.5) / (steps_per_epoch * epochs)  # mid-step, so that no step has rate 0
        if progress < self.warmup:
            return self.rise(progress / self.warmup)
        return self.fall((progress - self.warmup) / (1 - self.warmup))

    def rise(self, share: float) -> float:
        return share

    def fall(self, share: float) -> float:
        return 1.0


class Step(Constant):
    def __init__(self, warmup: float = 0.0, milestones: Sequence[int] | None = None, factor: float = 0.1):
        super().__init__(warmup)
        if not 0 < factor <= 1:
            raise ValueError(f"factor must be above 0 and at most 1, not {factor}")
        if milestones is not None and not (
            isinstance(milestones, Sequence) and all(type(each) is int and each > 0 for each in milestones)
        ):
            raise ValueError(f"milestones must be a list of epochs, such as [30,55], not {milestones}")
        self.milestones, self.factor = milestones, factor

    def __call__(self, step: int, steps_per_epoch: float, epochs: float) -> float:
        milestones = (epochs / 2, epochs * 3 / 4) if self.milestones is None else self.milestones
        drops = sum(step >= milestone * steps_per_epoch for milestone in milestones)
        return super().__call__(step, steps_per_epoch, epochs) * self.factor**drops


class Cosine(Constant):
    def fall(self, share: float) -> float:
        return (1 + math.cos(math.pi * share)) / 2


class OneCycle(Cosine):
    """Smith and Topin 2019: half a cosine up from 1/25 of the rate, then half a cosine down."""

    def rise(self, share: float) -> float:
        return 1 - 24 / 25 * self.fall(share)


class Linear(Constant):
    def fall(self, share: float) -> float:
        return 1 - share
