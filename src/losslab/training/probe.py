"""A classifier for losses that train none: logistic regression on the detached training embeddings."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from losslab.metrics.scores import BLOCK_CELLS

ITERATIONS = 100


def fit_head(head: nn.Linear, embedding: Tensor, labels: Tensor) -> None:
    """Set `head` to the L2-penalised fit (C = 1) on embeddings [N, D] scaled to unit variance overall."""
    centre = embedding.mean(0)
    spread = (embedding - centre).square().mean().sqrt().clamp(min=1e-12)
    features = (embedding - centre) / spread
    penalty = 1 / len(labels)
    # Embeddings vary along a few directions. Evening those out saves L-BFGS most of its steps.
    covariance = (features.T @ features / len(labels)).double()  # in float32, dead units can give NaN axes
    variance, axes = (part.float() for part in torch.linalg.eigh(covariance))
    stretch = (0.1 * variance.clamp(min=0) + penalty).rsqrt()
    features = features @ (axes * stretch)

    weight = features.new_zeros(head.weight.shape, requires_grad=True)
    bias = features.new_zeros(head.bias.shape, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=ITERATIONS,
        history_size=10,
        tolerance_change=1e-5,
        line_search_fn="strong_wolfe",
    )

    rows = max(1, BLOCK_CELLS // head.out_features)

    def cost() -> Tensor:
        optimizer.zero_grad()
        total = penalty / 2 * (weight * stretch).square().sum()
        total.backward()
        for block, truth in zip(features.split(rows), labels.split(rows), strict=True):
            part = F.cross_entropy(F.linear(block, weight, bias), truth, reduction="sum") / len(labels)
            part.backward()
            total = total.detach() + part.detach()
        return total

    optimizer.step(cost)
    with torch.no_grad():
        fitted = (weight * stretch) @ axes.T / spread
        head.weight.copy_(fitted)
        head.bias.copy_(bias - fitted @ centre)
