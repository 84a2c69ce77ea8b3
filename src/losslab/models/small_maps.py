"""Convolutions that skip the work spent on padding once a feature map has shrunk to one pixel."""

import torch.nn.functional as F
from torch import Tensor, nn


class SmallMapConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.shape[-2:] != (1, 1) or input.device.type != "cpu":
            return super().forward(input)
        centre = self.kernel_size[0] // 2
        return F.linear(input.flatten(1), self.weight[:, :, centre, centre], self.bias)[:, :, None, None]


def shortcut_small_maps(net: nn.Module) -> nn.Module:
    for layer in net.modules():
        if type(layer) is nn.Conv2d and layer.groups == 1 and layer.dilation == (1, 1):
            size = layer.kernel_size[0]
            same = size % 2 and layer.kernel_size == (size, size) and layer.padding == (size // 2,) * 2
            if same and layer.padding_mode == "zeros":
                layer.__class__ = SmallMapConv2d
    return net
