"""The one place where what was spread over processes is put together again."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import DistributedSampler

from losslab.data.module import EvaluationLoader


def world() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor, total: int) -> Tensor:
        rank, size = world()
        whole = local.new_zeros(total, *local.shape[1:])
        whole.tensor_split(size)[rank].copy_(local)
        dist.all_reduce(whole)  # unlike all_gather, this takes shares of unequal size
        return whole

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Each rank holds the whole loss's gradient for its own rows. DDP averages what should be summed.
        rank, size = world()
        return gradient.tensor_split(size)[rank] * size, None


def gather(local: Tensor, total: int) -> Tensor:
    """Every rank's rows, `total` in all and in order, with the gradient that one process would get."""
    return _Gather.apply(local, total) if dist.is_initialized() else local


class Embedded(NamedTuple):
    embedding: Tensor
    labels: Tensor
    places: np.ndarray  # of the images in their split or data set


def gather_pass(batches: list[tuple[Tensor, Tensor]], loader: Any) -> Embedded:
    """All ranks' outputs from one pass over `loader`, in order and without a sampler's padding."""
    embedding, labels = map(torch.cat, zip(*batches, strict=True))
    device, (rank, size) = embedding.device, world()
    if isinstance(loader, EvaluationLoader):
        places = loader.places[: len(labels)]
    elif isinstance(getattr(loader, "sampler", None), DistributedSampler):
        places = np.fromiter(loader.sampler, np.int64)[: len(labels)]
    else:
        places = np.arange(len(labels)) * size + rank
    if size > 1:
        shares: list[Any] = [None] * size
        dist.all_gather_object(shares, (embedding.cpu(), labels.cpu(), torch.from_numpy(places)))
        embedding, labels, everyones = map(torch.cat, zip(*shares, strict=True))
        places = everyones.numpy()
    places, first = np.unique(places, return_index=True)
    kept = torch.from_numpy(first).to(embedding.device)
    # Apple's GPU has no float64, and lacks kernels that the metrics and the fitted classifier need.
    device = torch.device("cpu") if device.type == "mps" else device
    return Embedded(embedding[kept].to(device), labels[kept].to(device), places)
