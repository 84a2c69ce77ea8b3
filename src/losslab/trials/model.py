"""A trial's model: the stem, input size and normalisation follow from the data and the starting weights."""

import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from losslab.config.schema import ModelSettings
from losslab.data.dataset import Dataset
from losslab.data.statistics import pixel_statistics
from losslab.data.streams import stream
from losslab.errors import UserError
from losslab.models.backbones import IMAGENET
from losslab.models.classifier import Architecture, Classifier, Start, resize_positions
from losslab.models.weights import LocalWeights
from losslab.training.seeding import reseed
from losslab.trials.build import build

SMALL_IMAGE, PHOTO = 64, 224  # pixels
STEM_IMAGES = 500


def build_model(settings: ModelSettings, dataset: Dataset, seed: int = 0) -> Classifier:
    """A frozen backbone is built once in each process."""
    shape = settings.model_dump_json(), dataset.preprocessing.size, len(dataset.classes)
    reseed(seed, "weights")
    if settings.freeze not in ("backbone", "early"):
        backbone, architecture = _backbone(*shape)
        if not (settings.pretrained or settings.weights):
            mean, std = pixel_statistics(dataset.train)
            architecture = replace(architecture, mean=mean, std=std)
        model = Classifier(backbone, architecture)
        if hasattr(backbone, "fit_stem") and not settings.weights:
            places = stream("statistics").permutation(len(dataset.train))[:STEM_IMAGES]
            backbone.fit_stem(model.prepare(torch.from_numpy(dataset.train.read(places)).permute(0, 3, 1, 2)))
        return model
    start, architecture = _start(*shape)
    reseed(seed, "weights")
    model = Classifier(
        copy.deepcopy(start.backbone) if settings.freeze == "early" else start.backbone, architecture
    )
    model.start = start
    return model


@lru_cache(maxsize=1)
def _start(model: str, size: int, num_classes: int) -> tuple[Start, Architecture]:
    backbone, architecture = _backbone(model, size, num_classes)
    resize_positions(backbone, architecture.input_size)
    return Start(backbone), architecture


def forget() -> None:
    _start.cache_clear()
    interpolation_of.cache_clear()


def _backbone(model: str, size: int, num_classes: int) -> tuple[Any, Architecture]:
    """From the model's settings as JSON, and the size of the images."""
    settings = ModelSettings.model_validate_json(model)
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
    mean, std = (earlier.mean, earlier.std) if earlier else (published["mean"], published["std"])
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
        num_classes=num_classes,
        mean=[float(value) for value in mean],
        std=[float(value) for value in std],
        interpolation=interpolation_of(model),
        standardised=settings.standardise,
    )
    return backbone, architecture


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
