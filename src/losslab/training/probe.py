"""A classifier for losses that train none: logistic regression on the detached training embeddings."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

ITERATIONS = 100


def spread_rows(labels: np.ndarray, limit: int) -> np.ndarray:
    """About `limit` rows at even steps through each class, so that every class keeps its share."""
    step = max(1.0, len(labels) / limit)
    order = np.argsort(labels, kind="stable")
    classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return np.sort(np.concatenate([rows[np.arange(0, len(rows), step).astype(int)] for rows in classes]))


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

    weight = torch.zeros_like(head.weight, requires_grad=True)
    bias = torch.zeros_like(head.bias, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=ITERATIONS,
        history_size=10,
        tolerance_change=1e-5,
        line_search_fn="strong_wolfe",
    )

    def cost() -> Tensor:
        optimizer.zero_grad()
        value = F.cross_entropy(F.linear(features, weight, bias), labels)
        value = value + penalty / 2 * (weight * stretch).square().sum()
        value.backward()
        return value.detach()

    optimizer.step(cost)
    with torch.no_grad():
        head.weight.copy_((weight * stretch) @ axes.T / spread)
        head.bias.copy_(bias - head.weight @ centre)
