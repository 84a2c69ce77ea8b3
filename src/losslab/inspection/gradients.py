"""A loss's gradient against central differences."""

import copy

import torch
from torch import Tensor, nn

DIRECTIONS = 4


def gradient_error(loss: nn.Module, input: Tensor, target: Tensor) -> tuple[float, float]:
    """The worst relative error over the input and the loss's own parameters, and the error to allow.

    Slopes are compared along random directions, so the cost does not grow with the number of parameters.
    """
    loss = copy.deepcopy(loss).double()

    def fresh() -> tuple[nn.Module, list[Tensor]]:
        """A copy for each call, since a loss may keep running state."""
        twin = copy.deepcopy(loss)
        return twin, [input.double().requires_grad_(), *(p for p in twin.parameters() if p.requires_grad)]

    def evaluate(twin: nn.Module, leaves: list[Tensor]) -> Tensor:
        torch.manual_seed(0)  # the same draws every time
        return twin(leaves[0], target).sum()

    def moved(index: int, step: Tensor) -> float:
        twin, leaves = fresh()
        leaves[index].detach().add_(step)
        return evaluate(twin, leaves).item()

    twin, leaves = fresh()
    value = evaluate(twin, leaves)
    gradients = torch.autograd.grad(value, leaves, materialize_grads=True)
    # A loss that casts its input down cannot resolve a small step.
    step, allowed = (1e-6, 1e-4) if value.dtype == torch.float64 else (1e-2, 5e-2)
    rounding = torch.finfo(value.dtype).eps * abs(value.item()) / step
    generator, errors = torch.Generator().manual_seed(0), []
    for index, gradient in enumerate(gradients):
        directions = torch.randn(DIRECTIONS, *gradient.shape, generator=generator, dtype=torch.float64)
        claimed = (directions * gradient).reshape(DIRECTIONS, -1).sum(1)
        found = claimed.new_tensor([moved(index, step * d) - moved(index, -step * d) for d in directions]) / (
            2 * step
        )
        scale = torch.maximum(claimed.norm(), found.norm()).clamp_min(max(10 * rounding / allowed, 1e-30))
        errors.append((claimed - found).norm() / scale)
    return torch.stack(errors).max().item(), allowed
