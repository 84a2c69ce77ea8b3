"""Swapping a backbone's convolutions for ones that a CPU runs faster."""

from torch import nn

from losslab.models.depthwise import DepthwiseConv2d
from losslab.models.small_maps import SmallMapConv2d


def with_fast_convolutions(net: nn.Module) -> nn.Module:
    for layer in net.modules():
        if type(layer) is nn.Conv2d and layer.dilation == (1, 1) and layer.padding_mode == "zeros":
            size, stride = layer.kernel_size[0], layer.stride[0]
            same = size % 2 and layer.kernel_size == (size, size) and layer.padding == (size // 2,) * 2
            if not same or layer.stride != (stride, stride):
                continue
            if layer.groups == 1:
                layer.__class__ = SmallMapConv2d
            elif layer.groups == layer.in_channels == layer.out_channels and (size > 3 or stride > 1):
                layer.__class__ = DepthwiseConv2d
    return net
