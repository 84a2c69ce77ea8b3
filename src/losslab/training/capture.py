"""Replaying the forward and backward passes as one CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from losslab.errors import notice

WARM_UP_PASSES = 3
# Of a card's memory. A graph keeps its activations' memory, which validation would otherwise reuse.
LIGHT_SHARE = 1 / 8


@contextmanager
def undone(module: nn.Module) -> Iterator[None]:
    """Take back what passes do to running statistics and to the random streams."""
    buffers = list(module.buffers())
    before = [buffer.clone() for buffer in buffers]
    device = next(module.parameters()).device
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        for buffer, value in zip(buffers, before, strict=True):
            buffer.copy_(value)


class CapturedPasses:
    """Both passes of `loss_of`, for batches shaped like this one. With `only_light`, a large step is refused.

    torch's `make_graphed_callables` would hand each gradient through autograd again, in Python.
    """

    def __init__(
        self, loss_of: Callable[..., Tensor], batch: Sequence[Tensor], module: nn.Module, only_light: bool
    ) -> None:
        self.batch, self.factor = [tensor.clone() for tensor in batch], torch.ones((), device=batch[0].device)
        precision = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")
        card = torch.cuda.get_device_properties(batch[0].device)

        def passes() -> Tensor:
            module.zero_grad()
            before = torch.cuda.memory_allocated()
            # Its cache would outlive the capture.
            with torch.autocast("cuda", *precision, cache_enabled=False):
                loss = loss_of(*self.batch)
            if only_light and torch.cuda.memory_allocated() - before > LIGHT_SHARE * card.total_memory:
                raise RuntimeError("it is large, and a graph would hold its memory throughout")
            loss.backward(self.factor)
            return loss.detach()

        self.graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with torch.autocast("cuda", enabled=False), undone(module):
            try:
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    for _ in range(WARM_UP_PASSES):
                        passes()
                        # A pass that waits for the device is found here, where it spoils no half-made graph.
                        torch.cuda.set_sync_debug_mode("error")
            finally:
                torch.cuda.set_sync_debug_mode("default")
                torch.cuda.current_stream().wait_stream(side)
                module.zero_grad()
            with torch.cuda.graph(self.graph, stream=side, capture_error_mode="thread_local"):
                self.loss = passes()
        self.gradients = {weight: weight.grad for weight in module.parameters() if weight.grad is not None}
        module.zero_grad()

    def fits(self, batch: Sequence[Tensor]) -> bool:
        return [each.shape for each in batch] == [each.shape for each in self.batch]

    def replay(self, batch: Sequence[Tensor]) -> Tensor:
        """The batch's loss. The gradients of `factor` times it wait for `hand_over`."""
        for static, tensor in zip(self.batch, batch, strict=True):
            static.copy_(tensor)
        self.graph.replay()
        return self.loss.clone()

    def hand_over(self, *, accumulating: bool) -> None:
        for weight, gradient in self.gradients.items():
            if weight.grad is None:  # the next replay overwrites the graph's own tensor
                weight.grad = gradient.clone() if accumulating else gradient
            else:
                weight.grad += gradient


def capture(
    loss_of: Callable[..., Tensor], batch: Sequence[Tensor], module: nn.Module, *, only_light: bool = False
) -> CapturedPasses | None:
    """None, after a line that says why, if the passes cannot be captured."""
    try:
        return CapturedPasses(loss_of, batch, module, only_light)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        say_eager(str(error).splitlines()[0])
        return None


def say_eager(reason: str) -> None:
    notice(f"The step is not captured, and runs eagerly: {reason}")
