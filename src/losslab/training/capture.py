"""Replaying a whole training step as one CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from losslab.errors import notice

Step = Callable[[Sequence[Tensor]], None]

WARM_UP_STEPS = 3


@contextmanager
def undone(module: nn.Module, optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Take back the steps made inside, in place, so that a graph keeps the addresses it has seen.

    State that the optimizer creates meanwhile is zeroed, which is where Adam and SGD begin.
    """

    def optimizer_tensors() -> list[Tensor]:
        return [
            value for state in optimizer.state.values() for value in state.values() if torch.is_tensor(value)
        ]

    tensors = [*module.parameters(), *module.buffers(), *optimizer_tensors()]
    before = [tensor.detach().clone() for tensor in tensors]
    device = tensors[0].device
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        with torch.no_grad():
            for tensor in optimizer_tensors():
                tensor.zero_()
            for tensor, value in zip(tensors, before, strict=True):
                tensor.copy_(value)


def captured(
    step: Step, batch: Sequence[Tensor], module: nn.Module, optimizer: torch.optim.Optimizer
) -> Step:
    """`step` as a graph. If it cannot be captured, one line says why and it is returned as it is."""
    inputs = [tensor.clone() for tensor in batch]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    try:
        with undone(module, optimizer):
            _warm_up(step, inputs, side)
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            step(inputs)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        say_eager(str(error).splitlines()[0])
        return step

    def replay(batch: Sequence[Tensor]) -> None:
        for static, tensor in zip(inputs, batch, strict=True):
            static.copy_(tensor, non_blocking=True)
        graph.replay()

    return replay


def _warm_up(step: Step, inputs: Sequence[Tensor], side: torch.cuda.Stream) -> None:
    side.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS - 1):
                step(inputs)
            # A step that waits for the device is found here, where it spoils no half-made graph.
            torch.cuda.set_sync_debug_mode("error")
            step(inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(side)


def say_eager(reason: str) -> None:
    notice(f"The step is not captured, and runs eagerly: {reason}")
