"""The one model shape: a backbone, an optional projection, and a classifier."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from losslab.errors import UserError
from losslab.models.small_maps import shortcut_small_maps


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build a model again, as JSON values."""

    backbone: dict[str, Any]  # its `_target_` and arguments
    stem: str
    input_size: int
    embedding_size: int | None
    num_classes: int
    mean: list[float]  # per channel, of pixels scaled to 0..1
    std: list[float]
    cosine_scale: float | None = None


class Classifier(nn.Module):
    """Pixels 0..255 [B, 1 or 3, H, W] in; embedding [B, D] and logits [B, K] out, both float32."""

    shift: Tensor
    scale: Tensor

    def __init__(self, backbone: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = shortcut_small_maps(backbone)
        self.register_buffer(
            "shift", 255 * torch.tensor(architecture.mean).view(1, 3, 1, 1), persistent=False
        )
        self.register_buffer("scale", 255 * torch.tensor(architecture.std).view(1, 3, 1, 1), persistent=False)
        width = _feature_width(backbone, architecture)
        self.embedding_size = architecture.embedding_size or width
        self.projection = (
            nn.Linear(width, self.embedding_size) if architecture.embedding_size else nn.Identity()
        )
        self.head = nn.Linear(self.embedding_size, architecture.num_classes)
        self.cosine_scale: float | None = None
        self._frozen: list[nn.Module] = []
        self.set_cosine_scale(architecture.cosine_scale)

    def place(self, device: torch.device) -> Self:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def set_cosine_scale(self, scale: float | None) -> None:
        """With a scale, logits are that multiple of the cosine between embedding and class weight."""
        self.cosine_scale = scale
        self.head.bias.requires_grad_(scale is None)

    def freeze(self, part: str) -> None:
        """Keep the weights and the running statistics of `batchnorm` or of the `backbone` as they are."""
        norms: list[nn.Module] = [each for each in self.backbone.modules() if isinstance(each, _BatchNorm)]
        self._frozen = {"none": [], "batchnorm": norms, "backbone": [self.backbone]}[part]
        for layer in self._frozen:
            layer.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def embed(self, images: Tensor) -> Tensor:
        pixels = images.float()
        if pixels.shape[-1] != (size := self.architecture.input_size):
            pixels = F.interpolate(pixels, (size, size), mode="bilinear", antialias=size < pixels.shape[-1])
        pixels = (pixels - self.shift) / self.scale  # also spreads grey over three channels
        features = self.backbone(pixels.contiguous(memory_format=torch.channels_last))
        with torch.autocast(features.device.type, enabled=False):
            return self.projection(features.float())

    def classify(self, embedding: Tensor) -> Tensor:
        with torch.autocast(embedding.device.type, enabled=False):
            if self.cosine_scale is None:
                return self.head(embedding)
            return self.cosine_scale * F.linear(F.normalize(embedding), F.normalize(self.head.weight))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(images)
        return embedding, self.classify(embedding)


def _feature_width(backbone: nn.Module, architecture: Architecture) -> int:
    size = architecture.input_size
    try:
        with torch.no_grad():
            features = backbone.eval()(torch.zeros(1, 3, size, size))
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"This model cannot take {size}-pixel images ({str(error).splitlines()[0]}). "
            "Set model.input_size."
        ) from error
    backbone.train()
    if not isinstance(features, Tensor) or features.ndim != 2:
        raise UserError("model.backbone should give one tensor of pooled features, of shape [batch, width].")
    return features.shape[1]
