"""The LightningModule. One step function serves eager, captured and distributed training."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from losslab.data.module import ImageDataModule
from losslab.errors import UserError
from losslab.models.classifier import Classifier
from losslab.training.capture import Step, captured, say_eager
from losslab.training.gather import gather, world
from losslab.training.objective import Objective
from losslab.training.streams import reseed

CAPTURABLE = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)


@dataclass(frozen=True)
class Recipe:
    optimizer: "partial[torch.optim.Optimizer]"
    schedule: Callable[[int, int, int], float]  # (step, steps per epoch, epochs) to a factor on the rate
    epochs: int
    seed: int
    bf16: bool = False
    clip: float | None = None
    capture: bool = False
    compile: bool = False


class TrainingModule(LightningModule):
    """`epoch` counts from the trial's start, whereas Lightning's own count restarts on a resume."""

    loss_sum: Tensor

    def __init__(
        self, model: Classifier, objective: Objective, data: ImageDataModule, recipe: Recipe
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model, self.objective, self.data, self.recipe = model, objective, data, recipe
        if objective.reads_logits:
            model.set_cosine_scale(objective.cosine_scale)
        else:
            model.head.requires_grad_(False)  # it is fitted afterwards
        self.register_buffer("loss_sum", torch.zeros(()), persistent=False)
        self.epoch = 0
        self.optimizer_state: dict[int, Any] | None = None  # from a checkpoint
        self.rate = 0.0
        self._step: Step | None = None
        # Compiling a function, not the module, leaves the keys of the state dict alone.
        self._forward = torch.compile(model.forward, dynamic=False) if recipe.compile else model.forward

    def configure_optimizers(self) -> torch.optim.Optimizer:
        factory = self.recipe.optimizer
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        if not weights:
            raise UserError(
                "model.freeze=backbone leaves nothing for a loss on embeddings to train. "
                "Add a projection, such as model.embedding_size=128."
            )
        groups: list[dict[str, Any]] = [{"params": weights}]
        for term in self.objective.each:
            if own := [weight for weight in term.parameters() if weight.requires_grad]:
                groups.append(
                    {"params": own, "weight_decay": 0.0} | ({} if term.lr is None else {"lr": term.lr})
                )
        accepted = inspect.signature(factory.func).parameters
        self._graphed = self._can_capture()
        fast = {"fused": True, "capturable": self._graphed}
        self.optimizer = factory(groups, **{key: value for key, value in fast.items() if key in accepted})
        if self.optimizer_state is not None:
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": self.optimizer_state})
            self.optimizer_state = None
        self._peaks = [group["lr"] for group in self.optimizer.param_groups]
        if self._graphed:  # a graph would freeze a Python number
            for group in self.optimizer.param_groups:
                group["lr"] = torch.tensor(float(group["lr"]), device=self.device)
        return self.optimizer

    def _can_capture(self) -> bool:
        obstacles = {
            "it is not on a GPU": self.device.type != "cuda",
            "it spans several devices": world()[1] > 1,
            "only Adam, AdamW and SGD can be captured": self.recipe.optimizer.func not in CAPTURABLE,
        }
        reason = next((text for text, applies in obstacles.items() if applies), None)
        if self.recipe.capture and reason and world()[0] == 0:
            say_eager(reason)
        return self.recipe.capture and not reason

    def on_train_epoch_start(self) -> None:
        reseed(self.recipe.seed, "epoch", self.epoch)
        self.objective.set_epoch(self.epoch)
        self.loss_sum.zero_()

    def training_step(self, batch: Sequence[Tensor], index: int) -> None:
        steps = self.data.steps_per_epoch
        factor = self.recipe.schedule(self.epoch * steps + index, steps, self.recipe.epochs)
        for group, peak in zip(self.optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = group["lr"].fill_(peak * factor) if self._graphed else peak * factor
        self.rate, self._place = self._peaks[0] * factor, self.epoch * steps + index
        if self._step is None and self._graphed:
            self._step = captured(self.step, batch, self, self.optimizer)
        (self._step or self.step)(batch)

    def step(self, batch: Sequence[Tensor]) -> None:
        """One update, from tensors whose first dimension runs over the accumulated batches."""
        self.optimizer.zero_grad()
        parts = len(batch[0])
        for part in range(parts):
            images, labels = self.data.prepare(tuple(tensor[part] for tensor in batch))
            # Autocast's cache would outlive a capture, and no weight is used twice anyway.
            autocast = torch.autocast(self.device.type, torch.bfloat16, self.recipe.bf16, cache_enabled=False)
            with autocast, self._own_dropout(part):
                embedding, logits = self._forward(images)
            loss = self.objective(gather(embedding, len(labels)), gather(logits, len(labels)), labels) / parts
            self.manual_backward(loss)
            self.loss_sum += loss.detach()
        if self.recipe.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.recipe.clip)
        self.optimizer.step()

    @contextmanager
    def _own_dropout(self, part: int) -> Iterator[None]:
        """Ranks drop different units, yet their losses share one stream and so mine the same triplets."""
        rank, size = world()
        devices = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices=devices, enabled=size > 1):
            if size > 1:
                reseed(self.recipe.seed, "dropout", self._place, part, rank)
            yield

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def start_epoch_at(self, epoch: int) -> None:
        self.epoch = self.data.epoch = epoch

    def on_train_end(self) -> None:
        self._step = None  # frees the graph
        self.optimizer.zero_grad()
