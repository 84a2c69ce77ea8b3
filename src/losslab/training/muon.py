"""`optimizer=muon`."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor
from torch.optim.adam import adam

STEPS, COEFFICIENTS = 3, [(3.4445, -4.7750, 2.0315)]  # of the Newton-Schulz iteration


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024) for convolutions' kernels, and Adam at `rest` times the rate for all else.

    Each kernel keeps the length that it started with, so `lr` is the relative size of a step. timm's Muon
    lets kernels grow, which slows a short training down. Neither part depends on the scale of the loss.
    """

    def __init__(
        self, params: Iterable[Any], lr: float = 0.06, momentum: float = 0.6, rest: float = 0.15
    ) -> None:
        if not 0 <= momentum < 1:
            raise ValueError(f"momentum must be at least 0 and below 1, not {momentum}")
        if not rest > 0:
            raise ValueError(f"rest must be above 0, not {rest}")
        given, groups = list(params), []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            for kernels, rate in ((True, lr), (False, lr * rest)):
                if weights := [each for each in group["params"] if (each.ndim == 4) == kernels]:
                    groups.append({"lr": rate} | group | {"params": weights, "kernels": kernels})
        super().__init__(groups, {"lr": lr, "momentum": momentum})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [each for each in group["params"] if each.grad is not None]:
                    (self._turn if group["kernels"] else self._adam)(weights, group)
        return loss

    def _turn(self, kernels: list[Tensor], group: dict[str, Any]) -> None:
        for kernel in kernels:
            state, gradient = self.state[kernel], kernel.grad
            assert gradient is not None
            if not state:
                state.update(velocity=torch.zeros_like(kernel), length=kernel.norm())
            ahead = gradient.add(
                state["velocity"].mul_(group["momentum"]).add_(gradient), alpha=group["momentum"]
            )
            rows = ahead.permute(0, 2, 3, 1)  # as channels-last weights lie in memory
            turn = zeropower_via_newtonschulz(rows.flatten(1), STEPS, COEFFICIENTS, dtype=_quickest(kernel))
            size = state["length"] * (-group["lr"] / len(kernel) ** 0.5)
            kernel.addcmul_(turn.reshape(rows.shape).permute(0, 3, 1, 2), size)
            kernel.mul_(state["length"] / kernel.norm().clamp(min=1e-12))

    def _adam(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        for weight in (each for each in weights if not self.state[each]):
            self.state[weight].update(
                mean=torch.zeros_like(weight), square=torch.zeros_like(weight), step=torch.zeros(())
            )
        means, squares, steps = (
            [self.state[each][key] for each in weights] for key in ("mean", "square", "step")
        )
        gradients: Any = [each.grad for each in weights]
        options: dict[str, Any] = {"amsgrad": False, "maximize": False, "weight_decay": 0.0, "eps": 1e-8}
        adam(weights, gradients, means, squares, [], steps, beta1=0.85, beta2=0.99, lr=group["lr"], **options)


def _quickest(like: Tensor) -> torch.dtype:
    if like.is_cuda:
        return torch.bfloat16 if torch.cuda.get_device_capability(like.device)[0] >= 8 else torch.float32
    return (
        torch.bfloat16 if like.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    )
