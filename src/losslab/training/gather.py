"""The one place where a batch that was spread over processes is put together again."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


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
