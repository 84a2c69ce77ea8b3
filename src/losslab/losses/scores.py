"""Log-probabilities and log-odds of logits [B, K, ...], for the classes `picked` [B, 1, ...] or for all."""

import math
from typing import Any

import torch
from torch import Tensor

# Below this many logits, calling a Python autograd function costs more time than it saves.
LARGE = 2**17


def pick(values: Tensor, picked: Tensor | None) -> Tensor:
    return values if picked is None else values.gather(1, picked)


def log_probability(logits: Tensor, picked: Tensor | None) -> Tensor:
    if picked is None or torch.compiler.is_compiling() or logits.numel() < LARGE:
        return pick(logits.log_softmax(1), picked)
    return _PickedLogSoftmax.apply(logits, picked)[0]


def log_odds(logits: Tensor, picked: Tensor | None) -> Tensor:
    """log(p / (1 − p)), which stays exact where p rounds to 1."""
    if picked is not None:
        return logits.gather(1, picked) - logits.scatter(1, picked, -math.inf).logsumexp(1, keepdim=True)
    # Only the top class can have p above ½. For the others, 1 − p loses no digits.
    top = logits.argmax(1, keepdim=True)
    log_p = logits.log_softmax(1).scatter(1, top, -1.0)
    return (log_p - torch.log1p(-log_p.exp())).scatter(1, top, log_odds(logits, top))


class _PickedLogSoftmax(torch.autograd.Function):
    """`log_softmax` then `gather`, with one pass of exponentials for two, and two large tensors for three."""

    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, picked: Tensor) -> tuple[Tensor, Tensor]:
        p = logits.softmax(1)
        # The picked p may underflow, but the largest is at least 1/K.
        gap = logits.gather(1, picked) - logits.amax(1, keepdim=True)
        return gap + p.amax(1, keepdim=True).log(), p

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, output[1])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, None]:
        logits, picked, p = ctx.saved_tensors
        if (gradient := gradients[0]) is None:
            return None, None
        if torch.is_grad_enabled():  # a second derivative needs p as a function of the logits
            p = logits.softmax(1)
        return (p * -gradient).scatter_add_(1, picked, gradient), None
