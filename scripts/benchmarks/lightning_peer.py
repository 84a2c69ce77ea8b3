"""The same training as a Lightning user would write it, stock or tuned. The benchmarks run this.

It is a plain Hydra program, so `-m beta=2,3` is a plain multirun. Each run appends a line of JSON to `out`.
From losslab it takes only what must be equal: the images and splits, the bare backbone and the recipe.
"""

import json
import time
from pathlib import Path

import hydra
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from hydra.core.config_store import ConfigStore
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score
from torchvision import transforms

from losslab.data.statistics import pixel_statistics
from losslab.models import backbones
from losslab.trials.build import build, build_data

DEFAULTS = {
    "recipe": "???",
    "out": "???",
    "tuned": False,
    "compile": None,
    "workers": 0,
    "beta": 4,
    "gamma": 5,
}
ConfigStore.instance().store("peer", DEFAULTS)


def without_name(node):
    return {key: value for key, value in node.items() if key != "name"}


class Images(Dataset):
    def __init__(self, split, steps):
        self.pixels, self.labels = split.read(slice(None)), split.labels
        self.transform = transforms.Compose(steps)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index].squeeze())), self.labels[index]


def criterion(node, settings, classes):
    if node["name"] in ("triplet", "margin"):
        from pytorch_metric_learning import distances, losses, miners

        if node["name"] == "margin":
            return losses.MarginLoss(learn_beta=True, num_classes=classes), miners.DistanceWeightedMiner()
        squared = distances.LpDistance(power=2)
        return losses.TripletMarginLoss(0.2, distance=squared), miners.BatchEasyHardMiner(distance=squared)

    def modulated(logits, target):
        entropy = F.cross_entropy(logits, target, reduction="none")
        return ((-torch.expm1(-settings.beta * entropy)) ** settings.gamma * entropy).mean()

    return (F.cross_entropy if node["name"] == "ce" else modulated), None


class Module(pl.LightningModule):
    def __init__(self, recipe, settings, dataset):
        super().__init__()
        self.recipe, self.tuned, classes = recipe, settings.tuned, len(dataset.classes)
        stem = recipe["model"]["stem"].replace("auto", "small")
        self.backbone = getattr(backbones, recipe["model"]["name"])(stem=stem)
        size = dataset.preprocessing.size
        with torch.no_grad():
            self.head = nn.Linear(self.backbone.eval()(torch.zeros(1, 3, size, size)).shape[1], classes)
        self.backbone.train()
        self.loss, self.miner = criterion(recipe["loss"], settings, classes)
        self.f1, self.seconds = MulticlassF1Score(classes), []
        self.accuracy = MulticlassAccuracy(classes, average="micro")
        if self.tuned:
            self.to(memory_format=torch.channels_last)
        # Training alone is compiled: it has one shape, and evaluation is too short to repay a second graph.
        self.embed_fast = torch.compile(self.embed, mode=settings.compile) if settings.compile else self.embed

    def embed(self, images):
        images = images.expand(-1, 3, -1, -1)
        return self.backbone(images.contiguous(memory_format=torch.channels_last) if self.tuned else images)

    def training_step(self, batch, index):
        embedding, labels = self.embed_fast(batch[0]).float(), batch[1]
        with torch.autocast(self.device.type, enabled=False):
            if self.miner is None:
                return self.loss(self.head(embedding), labels)
            probe = F.cross_entropy(self.head(embedding.detach()), labels)
            return self.loss(embedding, labels, self.miner(embedding, labels)) + probe

    def validation_step(self, batch, index):
        logits = self.head(self.embed(batch[0]))
        for name in ("f1", "accuracy"):
            getattr(self, name).update(logits, batch[1])
            self.log(name, getattr(self, name))

    test_step = validation_step

    def on_train_epoch_start(self):
        self.began = time.perf_counter()

    def on_train_batch_end(self, outputs, batch, index):
        if index + 1 == self.trainer.num_training_batches:
            outputs["loss"].item()
            self.seconds.append(time.perf_counter() - self.began)

    def configure_optimizers(self):
        fused = {"fused": True} if self.tuned else {}
        optimizer = build(
            without_name(self.recipe["optimizer"]), "optimizer", params=list(self.parameters()), **fused
        )
        schedule, epochs = build(without_name(self.recipe["scheduler"]), "scheduler"), self.trainer.max_epochs
        steps = self.trainer.estimated_stepping_batches // epochs
        rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: schedule(step, steps, epochs))
        return [optimizer], [{"scheduler": rates, "interval": "step"}]


def loaders(recipe, settings, dataset):
    data, size, channels = recipe["data"], dataset.preprocessing.size, dataset.preprocessing.channels
    ending = [
        transforms.ToTensor(),
        transforms.Normalize(*(each[:channels] for each in pixel_statistics(dataset.train))),
    ]
    augment = [transforms.RandomCrop(size, data["crop_padding"])] if data["crop_padding"] else []
    augment += [transforms.RandomHorizontalFlip()] if data["flip"] else []
    options = {"num_workers": settings.workers}
    if settings.tuned:
        options |= {"persistent_workers": settings.workers > 0, "pin_memory": torch.cuda.is_available()}
    train = Images(dataset.train, augment + ending)
    # One shape, and no last batch of one image; the few images dropped favour the peer.
    yield DataLoader(train, data["batch_size"], shuffle=True, drop_last=True, **options)
    for split in (dataset.val, dataset.test):
        yield DataLoader(Images(split, ending), data["batch_size"] * (2 if settings.tuned else 1), **options)


@hydra.main(config_name="peer", version_base="1.3")
def main(settings):
    recipe = json.loads(Path(settings.recipe).read_text())
    pl.seed_everything(recipe["seed"])
    dataset, _ = build_data(recipe["data"])
    train, val, test = loaders(recipe, settings, dataset)
    flags = {}
    if settings.tuned:
        torch.set_float32_matmul_precision("high")
        flags = {"benchmark": True, "num_sanity_val_steps": 0, "enable_progress_bar": False, "logger": False}
        flags |= {"enable_model_summary": False, "precision": "bf16-mixed" if recipe["bf16"] else 32}
    module = Module(recipe, settings, dataset)
    trainer = pl.Trainer(max_epochs=recipe["trainer"]["max_epochs"], devices=1, **flags)
    trainer.fit(module, train, val)
    found = {
        **trainer.test(module, test, verbose=False)[0],
        "images": len(train) * train.batch_size,
        "seconds": module.seconds,
    }
    with Path(settings.out).open("a") as file:
        print(json.dumps(found), file=file)


if __name__ == "__main__":
    main()
