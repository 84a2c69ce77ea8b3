"""The one model shape: a backbone, an optional projection, and a classifier."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from losslab.errors import UserError
from losslab.models.convolutions import with_fast_convolutions
from losslab.models.stages import Cut, cut_before_last_stage

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


_WIDTHS: "WeakKeyDictionary[nn.Module, int]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build a model again, as JSON values."""

    num_classes: int
    input_size: int
    embedding_size: int | None = None
    mean: Sequence[float] = IMAGENET_MEAN  # per channel, of pixels scaled to 0..1
    std: Sequence[float] = IMAGENET_STD
    backbone: dict[str, Any] = field(default_factory=dict)  # its `_target_` and arguments
    stem: str = "standard"
    cosine_scale: float | None = None
    interpolation: str = "bilinear"
    standardised: bool = False  # the features, before the projection


@dataclass(frozen=True, eq=False)
class Start:
    """A backbone with its starting weights, which nothing may train. A process's frozen trials share it."""

    backbone: nn.Module

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for key, value in self.backbone.state_dict().items():
            content.update(key.encode() + value.cpu().contiguous().numpy().tobytes())
        return content.hexdigest()[:16]


class Head(nn.Linear):
    """With a `cosine_scale`, logits are that multiple of the cosine between embedding and class weight."""

    cosine_scale: float | None = None

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            if self.cosine_scale is None:
                return super().forward(input)
            return self.cosine_scale * F.linear(F.normalize(input), F.normalize(self.weight))


class Classifier(nn.Module):
    """Images [B, 1 or 3, H, W], as uint8 or from 0 to 1, give float32 embeddings [B, D] and logits [B, K]."""

    shift: Tensor
    scale: Tensor

    def __init__(self, backbone: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        resize_positions(backbone, architecture.input_size)
        self.backbone = with_fast_convolutions(backbone)
        self.register_buffer(
            "shift", 255 * torch.tensor(architecture.mean).view(1, 3, 1, 1), persistent=False
        )
        self.register_buffer("scale", 255 * torch.tensor(architecture.std).view(1, 3, 1, 1), persistent=False)
        width = _feature_width(backbone, architecture)
        self.embedding_size = architecture.embedding_size or width
        self.standardise = nn.BatchNorm1d(width, affine=False) if architecture.standardised else nn.Identity()
        self.projection = (
            nn.Linear(width, self.embedding_size) if architecture.embedding_size else nn.Identity()
        )
        self.head = Head(self.embedding_size, architecture.num_classes)
        self._frozen: list[nn.Module] = []
        self.cut: Cut | None = None
        self.training_size: int | None = None  # smaller than input_size, early in some trainings
        self.start: Start | None = None
        self.set_cosine_scale(architecture.cosine_scale)

    def place(self, device: torch.device) -> Self:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def whole(self) -> "Classifier":
        """The model that takes images."""
        return vars(self).get("whole", self)

    def set_cosine_scale(self, scale: float | None) -> None:
        self.architecture = replace(self.architecture, cosine_scale=scale)
        self.head.cosine_scale = scale
        self.head.bias.requires_grad_(scale is None)

    def freeze(self, part: str) -> None:
        """Keep the weights and running statistics of `batchnorm`, the `early` stages or the `backbone` as
        they are.
        """
        if part == "early":
            self.cut = cut_before_last_stage(self.backbone, self.architecture.input_size)
            self._frozen, trained = self.cut.front_layers, set(self.cut.tail.parameters())
            for weight in set(self.backbone.parameters()) - trained:
                weight.requires_grad_(False)
        else:
            norms: list[nn.Module] = [
                each for each in self.backbone.modules() if isinstance(each, BATCH_NORMS)
            ]
            self._frozen = {"none": [], "batchnorm": norms, "backbone": [self.backbone]}[part]
            for layer in self._frozen:
                layer.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def prepare(self, images: Tensor) -> Tensor:
        """What the backbone is given."""
        pixels = 255 * images.float() if images.is_floating_point() else images.float()
        size, sides = (
            (self.training and self.training_size) or self.architecture.input_size,
            pixels.shape[-2:],
        )
        if sides != (size, size):
            antialias = self.architecture.input_size < max(sides)
            pixels = F.interpolate(
                pixels, (size, size), mode=self.architecture.interpolation, antialias=antialias
            )
        pixels = (pixels - self.shift) / self.scale  # also spreads grey over three channels
        return pixels.contiguous(memory_format=torch.channels_last)

    def frozen_output(self, images: Tensor) -> Tensor:
        """What a `Top` is given."""
        return (self.cut.front if self.cut else self.backbone)(self.prepare(images))

    def embed(self, images: Tensor) -> Tensor:
        features = self.backbone(self.prepare(images))
        with torch.autocast(features.device.type, enabled=False):
            return self.projection(self.standardise(features.float()))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(images)
        return embedding, self.head(embedding)


class Top(Classifier):
    """The layers of `whole` that are trained, on the output of its frozen ones. The two share them."""

    def __init__(self, whole: Classifier) -> None:
        nn.Module.__init__(self)
        vars(self)["whole"] = whole  # no submodule, so that checkpoints and optimizers never see it
        self.backbone = whole.cut.tail if whole.cut else nn.Identity()
        self.standardise, self.projection, self.head = whole.standardise, whole.projection, whole.head
        self.architecture, self.embedding_size, self._frozen = whole.architecture, whole.embedding_size, []
        self.register_buffer("shift", whole.shift, persistent=False)

    def set_cosine_scale(self, scale: float | None) -> None:
        self.whole.set_cosine_scale(scale)

    def prepare(self, images: Tensor) -> Tensor:
        return images.float()


def resize_positions(backbone: Any, size: int) -> None:
    """timm's transformers are made for one size, until they are told another."""
    if hasattr(backbone, "set_input_size") and backbone.patch_embed.img_size != (size, size):
        backbone.set_input_size(img_size=(size, size))


def _feature_width(backbone: nn.Module, architecture: Architecture) -> int:
    size = architecture.input_size
    if backbone in _WIDTHS:
        return _WIDTHS[backbone]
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
    return _WIDTHS.setdefault(backbone, features.shape[1])
