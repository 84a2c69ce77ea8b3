"""Run as one rank of several, or alone: trains many configs briefly, and saves what came of each."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from losslab.config.compose import choices
from losslab.training.engine import fit
from losslab.training.gather import world
from losslab.training.validation import Validator
from losslab.trials.assemble import assemble
from tests.running import config

# An odd batch, so that ranks get unequal shares.
COMMON = (
    "optimizer=sgd",
    "optimizer.lr=0.01",
    "scheduler=constant",
    "data.fraction=0.012",
    "data.batch_size=33",
)
PLAIN = ("model.backbone.batchnorm=false", "model.backbone.dropout=0")
LOSSES = {name: (*PLAIN, f"loss={name}") for name in choices("loss")}
LOSSES["accumulated"] = (*PLAIN, "trainer.accumulate_grad_batches=2", "trainer.gradient_clip_val=0.1")
MODELS = {
    f"{model} {loss}": (f"model={model}", f"loss={loss}", *more, "data.fraction=0.002")
    for model, *more in [
        ("googlenet",),
        ("resnet18",),
        ("resnet32",),
        ("resnet50",),
        ("timm", "model.name=test_resnet"),
    ]
    for loss in ("ldam", "margin")
}


def trained(overrides):
    module = assemble(config("unused", *COMMON, *overrides), torch.device("cpu"), "fp32")
    fit(module, 1, [], gpus=(), devices=world()[1])
    return module


def weights(overrides):
    module = trained(overrides)
    return {"loss": module.loss_sum} | {key: value.detach() for key, value in module.named_parameters()}


def scores():
    module = assemble(config("unused", "data.max_eval=701"), torch.device("cpu"), "fp32")
    return Validator(module.model, module.data.dataset, fits_head=True)(1)


if __name__ == "__main__":
    folder, rank, size = Path(sys.argv[1]), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=size)
    found = {"scores": scores()}
    if size == 2:
        found |= {name: weights(overrides) for name, overrides in LOSSES.items()}
        found |= {
            name: [each.sum() for each in weights(overrides).values()] for name, overrides in MODELS.items()
        }
    torch.save(found, folder / f"{rank}.pt")
    dist.destroy_process_group()
