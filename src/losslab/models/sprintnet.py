"""A network that learns small images in a few epochs, after Jordan 2024 (arXiv:2404.00498)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from losslab.errors import UserError

MAX_WIDTH = 512


class Whitening(nn.Module):
    """A fixed 2 x 2 convolution that decorrelates the training images' patches, with both signs."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", torch.eye(12).view(12, 3, 2, 2).repeat(2, 1, 1, 1))

    def fit(self, pixels: Tensor) -> None:
        patches = F.unfold(pixels, 2).transpose(1, 2).flatten(0, 1).double()
        variance, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # whichever the solver chose
        filters = (axes / (variance.clamp(min=0) + 5e-4).sqrt()).T.view(12, 3, 2, 2)
        self.filters.copy_(torch.cat([filters, -filters]))

    def forward(self, pixels: Tensor) -> Tensor:
        return F.gelu(F.conv2d(pixels, self.filters))


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    """It starts by passing its inputs through. Its filters have unit length on average."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=(kernel - 1) // 2, bias=False)
    with torch.no_grad():
        nn.init.dirac_(layer.weight[:inputs])
        layer.weight *= outputs**0.5 / layer.weight.norm()
    return layer


def _activation(width: int) -> list[nn.Module]:
    norm = nn.BatchNorm2d(width, momentum=0.2)
    norm.weight.requires_grad_(False)
    return [norm, nn.GELU()]


def _stage(inputs: int, outputs: int) -> nn.Module:
    """Pooling discards three quarters of the first convolution's output, so that one has the small kernel."""
    pooled = _convolution(inputs, outputs, 2), nn.MaxPool2d(2, ceil_mode=True), *_activation(outputs)
    return nn.Sequential(*pooled, _convolution(outputs, outputs, 3), *_activation(outputs))


class _Mean(nn.Module):
    """Average pooling whose gradient stays channels-last, which keeps earlier layers on fast kernels."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).mean((1, 2))


class SprintNet(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.whitening = Whitening()
        self.stages = nn.Sequential(*map(_stage, (24, *widths), widths))
        self.pool = _Mean()

    def fit_stem(self, pixels: Tensor) -> None:
        """From a sample of normalised training images."""
        self.whitening.fit(pixels)

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.shape[-1] <= 8:  # three poolings would leave nothing
            pixels = F.interpolate(pixels, 16, mode="bilinear")
        return self.pool(self.stages(self.whitening(pixels)))


def sprintnet(*, stem: str, pretrained: bool = False, width: int = 48) -> nn.Module:
    """Three stages, of which the first has `width` channels and each next one twice as many."""
    if pretrained:
        raise UserError("model=sprintnet has no published weights, so model.pretrained must be false.")
    if type(width) is not int or not 8 <= width <= MAX_WIDTH:
        raise UserError(f"model.width={width} should be a whole number from 8 to {MAX_WIDTH}.")
    return SprintNet((width, 2 * width, 4 * width))
