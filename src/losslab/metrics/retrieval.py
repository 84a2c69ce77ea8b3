"""What Recall@K needs of each image, in blocks."""

import math

import torch
from torch import Tensor

from losslab.metrics.products import products
from losslab.records.images import NO_NEIGHBOUR


def neighbour_ranks(unit: Tensor, labels: Tensor, block: int | None = None) -> Tensor:
    """For each unit-length embedding [N, D], how many of other classes are as near as its nearest classmate.

    It is a hit for Recall@K when fewer than K are, so no list of neighbours is needed. Ties count against
    it, so that collapsed embeddings cannot score well.
    """
    block = block or (8192 if unit.is_cuda else 512)
    labels, order = labels.sort(stable=True)
    points, classes = unit[order].split(block), labels.split(block)
    ranges = torch.stack([part[[0, -1]] for part in classes]).tolist()
    # Similarity is symmetric, so each pair of blocks is visited once and serves both.
    pairs = [(i, j) for i in range(len(points)) for j in range(i, len(points))]

    classmate = torch.full_like(labels, -math.inf, dtype=unit.dtype)
    nearest = classmate.split(block)
    for i, j in pairs:
        if ranges[i][1] >= ranges[j][0]:
            similarity = products(points[i], points[j])
            similarity.masked_fill_(classes[i][:, None] != classes[j], -math.inf)
            if i == j:
                similarity.fill_diagonal_(-math.inf)
            torch.maximum(nearest[i], similarity.amax(1), out=nearest[i])
            torch.maximum(nearest[j], similarity.amax(0), out=nearest[j])

    rank = torch.zeros_like(classmate)
    ranks = rank.split(block)
    for i, j in pairs:
        if ranges[i][0] == ranges[j][1]:
            continue  # one class alone
        similarity = products(points[i], points[j])
        if ranges[i][1] >= ranges[j][0]:
            similarity.masked_fill_(classes[i][:, None] == classes[j], -math.inf)
        if i != j:
            ranks[j].add_(torch.ge(similarity, nearest[j], out=torch.empty_like(similarity)).sum(0))
        ranks[i].add_(similarity.ge_(nearest[i][:, None]).sum(1))
    return rank.long().where(classmate.isfinite(), NO_NEIGHBOUR)[order.argsort()]
