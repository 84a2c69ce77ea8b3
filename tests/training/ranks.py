"""Run as one rank of several, or alone: trains many configs briefly, and saves what came of each."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from pytorch_lightning import Callback
from torch.utils.data import DataLoader, TensorDataset

from losslab.config.compose import choices
from losslab.config.schema import RunSettings, check
from losslab.training.gather import world
from losslab.trials.assemble import assemble
from losslab.trials.hardware import Hardware
from losslab.trials.trainer import build_trainer, lightning_state
from tests.running import config

# An odd batch, so that ranks get unequal shares.
COMMON = ("optimizer=sgd", "optimizer.lr=0.01", "scheduler=constant", "trainer.max_epochs=1")
COMMON += ("data.fraction=0.012", "data.batch_size=33")
PLAIN = ("model.backbone.batchnorm=false", "model.backbone.dropout=0")
LOSSES = {name: (*PLAIN, f"loss={name}") for name in choices("loss")}
LOSSES["accumulated"] = (*PLAIN, "trainer.accumulate_grad_batches=2", "trainer.gradient_clip_val=0.1")
LOSSES["mixed"] = (*PLAIN, "data.mixup=1", "data.cutmix=1")
MODELS = {
    model: (f"model={model}", f"loss={loss}", *more, "data.fraction=0.002")
    for model, loss, *more in [
        ("googlenet", "margin"),
        ("resnet18", "ldam"),
        ("resnet32", "margin"),
        ("resnet50", "ldam"),
        ("timm", "margin", "model.name=test_resnet"),
    ]
}


def parts(*overrides, callbacks=(), **changes):
    run, size = check(RunSettings, config("unused", *COMMON, *overrides)), world()[1]
    trainer = build_trainer(run, Hardware(processes=size), Path(), callbacks, **changes)
    return trainer, *assemble(run, processes=size)


def weights(overrides):
    trainer, module, data = parts(*overrides, limit_val_batches=0)
    module.fits_head = False  # which has a test of its own
    trainer.fit(module, data)
    found = {key: value.detach() for key, value in module.named_parameters()}
    return found | {"loss": trainer.callback_metrics["train/loss"]}


def scores():
    """With our loaders, and with a plain DataLoader, which Lightning pads."""
    trainer, module, data = parts("loss=triplet", "data.max_eval=701")
    (ours,) = trainer.validate(module, data, verbose=False)
    split = data.dataset.val
    plain = TensorDataset(
        torch.from_numpy(split.read(slice(None))).permute(0, 3, 1, 2), torch.tensor(split.labels)
    )
    (theirs,) = trainer.test(module, DataLoader(plain, batch_size=64), verbose=False)
    return ours, {key: round(value, 4) for key, value in theirs.items()}, len(module.evaluation.places)


def images_trained_on():
    seen = []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            seen.extend(image.numpy().tobytes() for image in batch[0])

    trainer, module, data = parts("data.batch_size=15", "data.flip=false", callbacks=[Watch()])
    trainer.fit(module, data)
    return seen


if __name__ == "__main__":
    folder, rank, size = Path(sys.argv[1]), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=size)
    with lightning_state(Hardware()):
        found = {"scores": scores(), "images": images_trained_on()}
        if size == 2:
            found |= {name: weights(overrides) for name, overrides in LOSSES.items()}
            found |= {
                name: [each.sum() for each in weights(overrides).values()]
                for name, overrides in MODELS.items()
            }
    torch.save(found, folder / f"{rank}.pt")
    dist.destroy_process_group()
