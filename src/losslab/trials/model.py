"""A trial's model: the stem, input size and normalisation follow from the data and the starting weights."""

from functools import lru_cache
from pathlib import Path

import torch

from losslab.config.schema import ModelSettings
from losslab.data.dataset import Dataset
from losslab.data.statistics import pixel_statistics
from losslab.errors import UserError
from losslab.models.backbones import IMAGENET
from losslab.models.classifier import Architecture, Classifier, resize_positions
from losslab.models.weights import LocalWeights
from losslab.trials.build import build

SMALL_IMAGE, PHOTO = 64, 224  # pixels


def build_model(settings: ModelSettings, dataset: Dataset) -> Classifier:
    size = dataset.preprocessing.size
    local = LocalWeights.read(Path(settings.weights).expanduser()) if settings.weights else None
    earlier = local.architecture if local else None
    has_weights = settings.pretrained or local is not None
    download = settings.pretrained and local is None
    if settings.freeze != "none" and not has_weights:
        raise UserError(f"model.freeze={settings.freeze} needs model.pretrained=true or model.weights=PATH.")
    if settings.stem == "small" and download:
        raise UserError(
            "model.stem=small cannot be used with model.pretrained=true: the weights have the standard stem."
        )

    stem: str = settings.stem
    if stem == "auto":
        from_timm = settings.backbone.get("_target_", "").endswith(".from_timm")
        small = (settings.input_size or size) <= SMALL_IMAGE and not has_weights and not from_timm
        stem = earlier.stem if earlier else "small" if small else "standard"
    backbone = build(settings.backbone, "model.backbone", stem=stem, pretrained=download)
    if earlier:
        resize_positions(backbone, earlier.input_size)
    if local:
        local.load_into(backbone)

    published = IMAGENET | dict(getattr(backbone, "pretrained_cfg", {}))
    mean, std = (published["mean"], published["std"]) if has_weights else pixel_statistics(dataset.train)
    if earlier:
        mean, std = earlier.mean, earlier.std
    resizable = hasattr(backbone, "set_input_size")
    if (published.get("fixed_input_size") and not resizable) or (has_weights and size <= SMALL_IMAGE):
        usual = int(published["input_size"][-1])
        size = earlier.input_size if earlier else min(usual, PHOTO) if resizable else usual
    patch = backbone.patch_embed.patch_size[0] if resizable else 1
    if settings.input_size and settings.input_size % patch:
        raise UserError(
            f"model.input_size={settings.input_size} must be a multiple of the model's patches, {patch}."
        )
    size = -(-size // patch) * patch  # or the last rows and columns would fall outside every patch
    architecture = Architecture(
        backbone=settings.backbone,
        stem=stem,
        input_size=settings.input_size or size,
        embedding_size=settings.embedding_size,
        num_classes=len(dataset.classes),
        mean=[float(value) for value in mean],
        std=[float(value) for value in std],
        interpolation=interpolation_of(settings.model_dump_json()),
    )
    return Classifier(backbone, architecture)


@lru_cache(maxsize=16)
def interpolation_of(model: str) -> str:
    """The filter that the starting weights were trained with, from the model's settings as JSON."""
    settings = ModelSettings.model_validate_json(model)
    if settings.weights and (earlier := LocalWeights.read(Path(settings.weights).expanduser()).architecture):
        return earlier.interpolation
    if not settings.pretrained and not (settings.weights and "name" in settings.backbone):
        return "bilinear"
    with torch.random.fork_rng(devices=[]):
        backbone = build(settings.backbone, "model.backbone", stem="standard", pretrained=False)
    return (
        "bicubic" if getattr(backbone, "pretrained_cfg", {}).get("interpolation") == "bicubic" else "bilinear"
    )
