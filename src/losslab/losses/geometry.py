"""Lengths and distances of embeddings [B, D]."""

import torch
from torch import Tensor


def checked_labels(embeddings: Tensor, target: Tensor, embedding_size: int | None = None) -> Tensor:
    shape = list(embeddings.shape)
    if len(shape) != 2 or 0 in shape or embedding_size not in (None, shape[1]):
        raise ValueError(f"embeddings must be [B, {embedding_size or 'D'}] and not empty, not {shape}")
    if target.is_floating_point() or list(target.shape) != shape[:1]:
        raise ValueError(
            f"target must be integer labels {shape[:1]}, not {target.dtype} {list(target.shape)}"
        )
    return target.long()


def unit_length(rows: Tensor) -> Tensor:
    """`F.normalize`, with a cheaper backward pass. A row of zeros stays zero."""
    return rows * (rows * rows).sum(1, keepdim=True).clamp_min(1e-24).rsqrt()


def squared_distances(unit: Tensor) -> Tensor:
    """[B, B], between rows of unit length. Rounding may leave an entry just below 0."""
    return torch.addmm(unit.new_full((), 2), unit, unit.T, alpha=-2)


def offsets(unit: Tensor, partners: Tensor) -> Tensor:
    """[N, B, D]: from each row to its partners [N, B]. Unlike the matrix, this is exact for close pairs."""
    return unit.index_select(0, partners.flatten()).view(-1, *unit.shape) - unit
