"""Cutting any backbone before its last stage, by watching the order in which it calls its layers."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from losslab.errors import UserError


class Tail(nn.Module):
    """Layers in a row, and then `finish`, which is timm's `forward_head` and calls the `head_layers`."""

    def __init__(
        self, layers: list[nn.Module], head_layers: list[nn.Module], finish: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__()
        self.layers, self.head_layers, self.finish = (
            nn.Sequential(*layers),
            nn.ModuleList(head_layers),
            finish,
        )

    def forward(self, activations: Tensor) -> Tensor:
        return self.finish(self.layers(activations))


class _Reached(Exception):
    pass


@dataclass(frozen=True)
class Cut:
    backbone: nn.Module
    front_layers: list[nn.Module]
    tail: Tail

    def front(self, pixels: Tensor) -> Tensor:
        """What the tail is given."""
        found = []

        def stop(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            found.append(inputs[0])
            raise _Reached

        with self.tail.layers[0].register_forward_pre_hook(stop), suppress(_Reached):
            self.backbone(pixels)
        return found[0]


@torch.no_grad()
def cut_before_last_stage(backbone: Any, size: int) -> Cut:
    """A stage begins where the maps last shrink. A transformer's never do, and its last fifth is taken."""
    pixels, training = torch.linspace(-1, 1, 3 * size * size).sin().view(1, 3, size, size), backbone.training
    calls: list[tuple[nn.Module, Any, Any]] = []
    from_timm = hasattr(backbone, "forward_head")
    finish = backbone.forward_head if from_timm else nn.Flatten()
    with ExitStack() as hooks:
        for child in backbone.eval().children():
            is_row = isinstance(child, nn.Sequential | nn.ModuleList) and not isinstance(
                backbone, nn.Sequential
            )
            for layer in child if is_row else [child]:
                hooks.enter_context(
                    layer.register_forward_hook(lambda one, given, out: calls.append((one, given[0], out)))
                )
        features = (backbone.forward_features if from_timm else backbone)(pixels)
        body = len(calls)
        expected = finish(features)
    layers = [layer for layer, _, _ in calls]
    shrinks = [
        index
        for index, (_, given, out) in enumerate(calls[:body])
        if getattr(out, "ndim", 0) == given.ndim == 4 and 1 < out.shape[2] < given.shape[2]
    ]
    weighty = [
        index
        for index, layer in enumerate(layers[:body])
        if any(each.ndim > 1 for each in layer.parameters())
    ]
    place = (
        shrinks[-1]
        if shrinks and 4 * shrinks[-1] > body
        else weighty[-max(1, len(weighty) // 5)]
        if weighty
        else 0
    )
    cut = Cut(backbone, layers[:place], Tail(layers[place:body], layers[body:], finish))
    with suppress(RuntimeError, TypeError, IndexError):
        if place and torch.allclose(cut.tail(cut.front(pixels)), expected, atol=1e-4):
            backbone.train(training)
            cut.tail.train(training)
            return cut
    raise UserError(
        "model.freeze=early cannot find this model's last stage. Use model.freeze=backbone or batchnorm."
    )
