"""Swapping a backbone's convolutions for ones that a CPU runs faster."""

import torch
from torch import Tensor, nn

from losslab.models import depthwise, small_maps, winograd


class FastConv2d(nn.Conv2d):
    """The same weights and result as nn.Conv2d, by the first method that suits the layer and its input."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and not torch.compiler.is_compiling() and input.shape[-2] == input.shape[-1]:
            for method in (small_maps, depthwise, winograd):
                if method.suits(self, input):
                    return method.convolve(self, input)
        return super().forward(input)


def with_fast_convolutions(net: nn.Module) -> nn.Module:
    """The methods take square kernels and strides, padded with zeros by less than half the kernel."""
    for layer in net.modules():
        if type(layer) is nn.Conv2d and layer.dilation == (1, 1) and layer.padding_mode == "zeros":
            size, stride = layer.kernel_size[0], layer.stride[0]
            shape = layer.kernel_size, layer.stride, layer.padding
            if shape == ((size, size), (stride, stride), ((size - 1) // 2,) * 2):
                layer.__class__ = FastConv2d
    return net
