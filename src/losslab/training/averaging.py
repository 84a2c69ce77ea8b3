"""`callbacks=ema`."""

import torch
from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor


class EMA(WeightAveraging):
    """Validation and the stored model use an exponential moving average of the weights.

    After n updates the decay is at most (1 + n) / (10 + n). With Lightning's own EMAWeightAveraging, the
    average of a short run would still be mostly the starting weights.
    """

    def __init__(self, decay: float = 0.999) -> None:
        if not 0 <= decay < 1:
            raise ValueError(f"decay must be at least 0 and below 1, not {decay}")
        self.decay = decay
        super().__init__(multi_avg_fn=self._update)

    @torch.no_grad()
    def _update(self, averages: list[Tensor], weights: list[Tensor], updates: Tensor) -> None:
        step = 1 - ((1 + updates) / (10 + updates)).clamp(max=self.decay)
        for average, weight in zip(averages, weights, strict=True):
            if average.is_floating_point():
                average.lerp_(weight, step.to(average.dtype))
            else:
                average.copy_(weight)
