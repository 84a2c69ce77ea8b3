"""Losses compute in float32, whatever the model ran in."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

Forward = TypeVar("Forward", bound=Callable[..., Tensor])


def full_precision(forward: Forward) -> Forward:
    """Run `forward(input, target)` on float32 input (float64 is kept) with autocast off.

    The cast alone would not do: under autocast, a matrix product goes back to half precision.
    """

    @functools.wraps(forward)
    def protected(self: nn.Module, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if input.dtype not in (torch.float32, torch.float64):
            input = input.float()
        device = input.device.type
        if device != "meta" and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):
                return forward(self, input, *args, **kwargs)
        return forward(self, input, *args, **kwargs)

    return cast(Forward, protected)


def tiny(like: Tensor) -> float:
    """The smallest normal number of a tensor's type: a floor that changes no value that matters."""
    return torch.finfo(like.dtype).tiny
