"""Gradients of depthwise convolutions, as forward convolutions.

In bf16, a CPU has no fast kernel for the input's gradient at a stride, nor for the gradient of a kernel above
3 x 3. With torch's kernels, they are most of an EfficientNet's training step.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

MAX_SIDE = 8  # in float32, where only the large kernels of small maps are slow


class _Depthwise(torch.autograd.Function):
    """Of inputs [N, C, H, W] with kernels [C, 1, k, k], padded by half of k."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(input, weight)
        ctx.stride = stride
        return F.conv2d(input, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (input, weight), stride = ctx.saved_tensors, ctx.stride
        (count, channels, *_), size = input.shape, weight.shape[-1]
        of_input = of_weight = None
        if ctx.needs_input_grad[0]:
            spread = gradient
            if stride > 1:
                spread = torch.zeros_like(input)
                spread[..., ::stride, ::stride] = gradient
            of_input = F.conv2d(spread, weight.flip(2, 3), padding=size // 2, groups=channels)
        if ctx.needs_input_grad[1] and size == 3:
            of_weight = conv2d_weight(input, weight.shape, gradient, stride, 1, groups=channels)
        elif ctx.needs_input_grad[1]:  # each map of each image is a channel, with its gradient as the kernel
            maps = input.permute(2, 3, 0, 1).reshape(1, *input.shape[2:], -1).permute(0, 3, 1, 2)
            kernels = gradient.reshape(-1, 1, *gradient.shape[2:])
            each = F.conv2d(maps, kernels, padding=size // 2, dilation=stride, groups=len(kernels))
            of_weight = each[0, :, :size, :size].reshape(count, *weight.shape).sum(0)
        return of_input, of_weight, None


def suits(layer: nn.Conv2d, input: Tensor) -> bool:
    size, depthwise = layer.kernel_size[0], 1 < layer.groups == layer.in_channels == layer.out_channels
    if not (depthwise and size % 2 and torch.is_grad_enabled()):
        return False
    if torch.is_autocast_enabled("cpu"):
        return size > 3 or layer.stride[0] > 1
    return size > 3 and input.shape[-1] <= MAX_SIDE


def convolve(layer: nn.Conv2d, input: Tensor) -> Tensor:
    dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else input.dtype
    output = _Depthwise.apply(input.to(dtype), layer.weight.to(dtype), layer.stride[0])
    return output if layer.bias is None else output + layer.bias.to(dtype)[:, None, None]
