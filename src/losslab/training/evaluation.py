"""Running a model over a split."""

from collections.abc import Callable

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from losslab.models.classifier import Classifier
from losslab.training.gather import world

Reader = Callable[[int, int], np.ndarray]  # (start, stop) to uint8 images [n, H, W, C]


def chunk_size(model: Classifier) -> int:
    """Images per forward pass. It does not depend on the number of processes, so neither do the scores."""
    pixels = 2**20 if model.shift.is_cuda else 2**18
    return min(1024, max(2, pixels // model.architecture.input_size**2))


@torch.no_grad()
def embed_images(model: Classifier, images: np.ndarray, *, bf16: bool = False) -> Tensor:
    """Embeddings [n, D] of uint8 images [n, H, W, C]. Without `bf16` this is true float32, not TF32."""
    device, cudnn = model.shift.device, torch.backends.cudnn
    pixels = torch.tensor(images).to(device).permute(0, 3, 1, 2)
    with (
        torch.autocast(device.type, torch.bfloat16, enabled=bf16),
        cudnn.flags(enabled=True, benchmark=cudnn.benchmark and bf16, allow_tf32=bf16),
    ):
        return model.embed(pixels)


def embed_split(
    model: Classifier, read: Reader, count: int, *, bf16: bool = False, shared: bool = False
) -> Tensor:
    """Embeddings [count, D], in order. With `shared`, all processes call this and take chunks in turn."""
    rank, size = world() if shared else (0, 1)
    chunk, was_training = chunk_size(model), model.training
    model.eval()
    embedding = model.shift.new_zeros(count, model.embedding_size)
    for start in range(rank * chunk, count, size * chunk):
        stop = min(start + chunk, count)
        embedding[start:stop] = embed_images(model, read(start, stop), bf16=bf16)
    model.train(was_training)
    if size > 1:
        dist.all_reduce(embedding)
    return embedding
