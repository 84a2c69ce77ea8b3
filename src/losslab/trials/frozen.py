"""A model's frozen layers, as the cache of their output sees them."""

import json
from dataclasses import asdict

import torch
from torch import Tensor

from losslab.config.compose import flatten
from losslab.data.activations import FrozenLayers
from losslab.models.classifier import Classifier
from losslab.training.evaluation import evaluation_batch_size, true_float32
from losslab.trials import sources

_SHAPES: dict[str, tuple[int, ...]] = {}


def frozen_layers(model: Classifier, *, on_gpu: bool) -> FrozenLayers:
    assert model.start
    shape = model.architecture
    inputs = {
        key: value
        for key, value in asdict(shape).items()
        if key in ("input_size", "mean", "std", "interpolation", "stem")
    }
    code = sources.model_code(flatten({"model": shape.backbone}))
    key = json.dumps([model.start.digest, shape.backbone, inputs, model.cut is None, code])

    @torch.no_grad()
    def compute(images: Tensor, precision: torch.dtype) -> Tensor:
        device, training = images.device, model.training
        half = torch.autocast(device.type, precision) if precision != torch.float32 else true_float32(device)
        with half:
            output = model.place(device).eval().frozen_output(images)
        model.train(training)
        return output

    if key not in _SHAPES:
        blank = torch.zeros(1, 3, shape.input_size, shape.input_size, dtype=torch.uint8)
        _SHAPES[key] = tuple(compute(blank, torch.float32).shape[1:])
    return FrozenLayers(key, _SHAPES[key], compute, evaluation_batch_size(shape.input_size, on_gpu=on_gpu))
