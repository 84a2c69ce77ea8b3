"""Convolutions as plain matrix products, for the tiny feature maps that small images shrink to.

There, a CPU's convolution kernels spend most of their time rearranging weights and multiplying padding.
"""

import itertools
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_SIDE = 2  # of the output, in bf16. In float32 only a single pixel gains.


def suits(layer: nn.Conv2d, input: Tensor) -> bool:
    largest = MAX_SIDE * layer.stride[0] if torch.is_autocast_enabled("cpu") else 1
    return input.shape[-1] <= largest and layer.groups == 1 and layer.kernel_size[0] % 2 == 1


def convolve(layer: nn.Conv2d, input: Tensor) -> Tensor:
    kernel, stride, side = layer.kernel_size[0], layer.stride[0], input.shape[-1]
    out = (side - 1) // stride + 1
    pixels, weight = input.permute(0, 2, 3, 1), layer.weight.permute(0, 2, 3, 1)
    taps, picks = _patches(side, kernel, stride)
    if taps.stop - taps.start < kernel:
        weight = weight[:, taps, taps]
    if taps.stop - taps.start == 1:
        patches = pixels[:, ::stride, ::stride] if stride > 1 else pixels
    else:
        patches = torch.from_numpy(picks).to(input.dtype) @ pixels.flatten(1, 2)
    rows = F.linear(patches.reshape(len(input) * out * out, -1), weight.flatten(1), layer.bias)
    return rows.view(len(input), out, out, -1).permute(0, 3, 1, 2)


@cache
def _patches(side: int, kernel: int, stride: int) -> tuple[slice, np.ndarray]:
    """The kernel's taps that ever meet a pixel, and a 0/1 matrix that picks the pixel under each tap."""
    corners = np.arange(0, side, stride) - kernel // 2
    taps = range(max(0, -corners[-1]), min(kernel, side - corners[0]))
    places = list(itertools.product(corners, corners, taps, taps))
    picks = np.zeros((len(places), side, side), np.float32)
    for row, (top, left, down, across) in enumerate(places):
        if 0 <= top + down < side and 0 <= left + across < side:
            picks[row, top + down, left + across] = 1
    return slice(taps.start, taps.stop), picks.reshape(len(places), -1)
