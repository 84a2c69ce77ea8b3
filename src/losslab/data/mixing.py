"""Mixup (Zhang et al. 2018) and CutMix (Yun et al. 2019): each image is mixed with the one before it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class MixedBatch(NamedTuple):
    """Any loss can take it: `share` of the loss for `labels`, plus the rest of that for `other_labels`."""

    images: Tensor
    labels: Tensor
    other_labels: Tensor
    share: Tensor


@dataclass(frozen=True)
class Mixing:
    """Each is the α of a Beta(α, α) share, or 0 for off. With both, a batch gets either at even odds."""

    mixup: float
    cutmix: float

    def __call__(self, images: Tensor, labels: Tensor, rng: np.random.Generator) -> MixedBatch:
        """uint8 images [1 + b, H, W, C] and labels [1 + b] give a batch of the last b."""
        own, other, size = images[1:], images[:-1], images.shape[1]
        cuts = rng.random() < 0.5 if self.mixup and self.cutmix else bool(self.cutmix)
        alpha = self.cutmix if cuts else self.mixup
        share = rng.beta(alpha, alpha)
        if cuts:
            half = round(size * (1 - share) ** 0.5 / 2)
            down, across = (
                slice(max(at - half, 0), min(at + half, size)) for at in rng.integers(size, size=2)
            )
            mixed = own.clone()
            mixed[:, down, across] = other[:, down, across]
            share = 1 - (down.stop - down.start) * (across.stop - across.start) / size**2
        else:
            mixed = other.float().lerp(own.float(), share).round().to(torch.uint8)
        weight = torch.full((), float(share), device=images.device)
        return MixedBatch(mixed.permute(0, 3, 1, 2), labels[1:], labels[:-1], weight)
