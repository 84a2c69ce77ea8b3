"""Convolutions by Winograd's minimal filtering (Lavin and Gray 2016, arXiv:1509.09308).

Tiles and kernels are read as polynomials, and multiplied at a few points. That takes as little as a quarter
of the multiplications, which pays in float32 on a processor with AVX2. It is too coarse for bf16.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

POINTS = (0, 1, -1, 0.5, -2, 2)  # and infinity. More would round badly.
MIN_CHANNELS = {True: 64, False: 96}  # with and without gradients; below, cutting the tiles costs too much
MIN_TILES = 64  # in a batch, to repay the kernels' transform
CHUNK = 256  # tiles at once, so that they stay in the cache
PAYS = torch.backends.cpu.get_cpu_capability() == "AVX2"


def suits(layer: nn.Conv2d, input: Tensor) -> bool:
    if not PAYS or input.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return False
    if layer.groups > 1 or layer.stride[0] > 1 or layer.kernel_size[0] not in (2, 3):
        return False
    learns = torch.is_grad_enabled() and layer.weight.requires_grad
    tiling = _tiling(input.shape[-1], layer.kernel_size[0])
    wide = min(layer.in_channels, layer.out_channels) >= MIN_CHANNELS[learns]
    return wide and tiling.out > 2 and len(input) * tiling.count**2 >= MIN_TILES


def convolve(layer: nn.Conv2d, input: Tensor) -> Tensor:
    tiling = _tiling(input.shape[-1], layer.kernel_size[0])
    kernels = torch.from_numpy(tiling.of_kernel) @ layer.weight.permute(2, 3, 0, 1).flatten(2).flatten(0, 1)
    kernels = kernels.view(-1, *layer.weight.shape[:2])
    output = _Convolution.apply(input.permute(0, 2, 3, 1), kernels, tiling)
    return (output if layer.bias is None else output + layer.bias).permute(0, 3, 1, 2)


class _Tiling:
    """A square map as `count` x `count` tiles, each of which turns `span` pixels a side into `step`.

    Maps are [images, height, width, channels], and their values at the points [points, tiles, channels].
    """

    def __init__(self, side: int, kernel: int) -> None:
        self.side, self.padding = side, (kernel - 1) // 2
        self.out = side + 2 * self.padding - kernel + 1
        steps = range(2, len(POINTS) + 3 - kernel)
        self.step = min(steps, key=lambda step: -(-self.out // step) * (step + kernel - 1))
        self.span, self.count = self.step + kernel - 1, -(-self.out // self.step)
        self.images = max(1, CHUNK // max(1, self.count) ** 2)
        lines = np.linalg.inv(self._powers(self.span)).T, self._powers(kernel), self._powers(self.step)
        self.of_input, self.of_kernel, self.of_output = (np.kron(each, each).astype("f4") for each in lines)

    def _powers(self, terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: self.span - 1], terms, increasing=True), np.eye(terms)[-1]])

    def input_points(self, maps: Tensor) -> Tensor:
        return self._points(maps, self.of_input, self.span, self.padding)

    def output_points(self, maps: Tensor) -> Tensor:
        return self._points(maps, self.of_output, self.step, 0)

    def _points(self, maps: Tensor, matrix: np.ndarray, size: int, padding: int) -> Tensor:
        rest = (self.count - 1) * self.step + size - padding - maps.shape[1]
        maps = F.pad(maps, (0, 0, padding, rest, padding, rest)) if padding or rest else maps
        tiles = maps.unfold(1, size, self.step).unfold(2, size, self.step).permute(0, 1, 2, 4, 5, 3)
        return _apply(matrix, tiles.reshape(-1, size**2, maps.shape[-1])).transpose(0, 1)

    def to_tiles(self, points: Tensor, matrix: np.ndarray, size: int) -> Tensor:
        """[images, count, size, count, size, channels]"""
        tiles = _apply(matrix.T, points.transpose(0, 1))
        return tiles.view(-1, self.count, self.count, size, size, points.shape[-1]).transpose(2, 3)

    def overlay(self, tiles: Tensor) -> Tensor:
        """The input's tiles, summed where they overlap."""
        (images, count, *_, channels), step, over = tiles.shape, self.step, self.span - self.step
        maps = tiles.new_zeros(images, count + 1, step, count + 1, step, channels)
        maps[:, :-1, :, :-1] = tiles[:, :, :step, :, :step]
        maps[:, 1:, :over, :-1] += tiles[:, :, step:, :, :step]
        maps[:, :-1, :, 1:, :over] += tiles[:, :, :step, :, step:]
        maps[:, 1:, :over, 1:, :over] += tiles[:, :, step:, :, step:]
        inside = slice(self.padding, self.padding + self.side)
        return maps.flatten(3, 4).flatten(1, 2)[:, inside, inside]


_tiling = cache(_Tiling)


def _apply(matrix: np.ndarray, tiles: Tensor) -> Tensor:
    """Tile by tile: one product with a long row would thrash the cache, and leave threads idle."""
    return torch.from_numpy(matrix).expand(len(tiles), -1, -1).bmm(tiles)


class _Convolution(torch.autograd.Function):
    """Of maps with kernels [points, outputs, inputs]. It keeps no more of the maps than nn.Conv2d does."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, kernels: Tensor, tiling: _Tiling) -> Tensor:
        ctx.save_for_backward(input, kernels)
        ctx.tiling, parts = tiling, []
        for maps in input.split(tiling.images):
            points = tiling.input_points(maps) @ kernels.mT
            tiles = tiling.to_tiles(points, tiling.of_output, tiling.step)
            parts.append(tiles.flatten(3, 4).flatten(1, 2)[:, : tiling.out, : tiling.out])
        return torch.cat(parts).contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (input, kernels), tiling = ctx.saved_tensors, ctx.tiling
        parts, of_kernels = [], None
        for maps, ahead in zip(input.split(tiling.images), gradient.split(tiling.images), strict=True):
            ahead = tiling.output_points(ahead)
            if ctx.needs_input_grad[0]:
                parts.append(tiling.overlay(tiling.to_tiles(ahead @ kernels, tiling.of_input, tiling.span)))
            if ctx.needs_input_grad[1]:
                points = tiling.input_points(maps)
                of_kernels = (
                    ahead.mT @ points if of_kernels is None else of_kernels.baddbmm_(ahead.mT, points)
                )
        return torch.cat(parts) if parts else None, of_kernels, None
