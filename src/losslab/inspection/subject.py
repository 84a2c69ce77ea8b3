"""A loss built for a made-up problem, and batches to try it on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from losslab.config.compose import Config, flatten
from losslab.training.objective import Objective
from losslab.trials.objective import build_objective

CLASSES = 10
EMBEDDING_SIZE = 512
EPOCHS = 10
Batch = tuple[Tensor, Tensor, Tensor]  # embedding, logits, target


@dataclass
class Subject:
    label: str
    objective: Objective
    num_classes: int
    embedding_size: int

    def batch(self, labels: list[int]) -> Batch:
        generator = torch.Generator().manual_seed(0)
        # Few directions, so that distances vary. Independent noise would put all pairs equally far apart.
        mixture = torch.randn(len(labels), 4, generator=generator)
        embedding = (mixture @ torch.randn(4, self.embedding_size, generator=generator)).abs() / 2
        logits = 2 * torch.randn(len(labels), self.num_classes, generator=generator)
        return embedding, logits, torch.tensor(labels)

    def mixed_batch(self) -> Batch:
        return self.batch([row % min(4, self.num_classes) for row in range(16)])


def make_subjects(configs: list[Config]) -> list[Subject]:
    """One for each distinct loss among the configs."""
    distinct = {repr((config["loss"], config["model"]["embedding_size"])): config for config in configs}
    settings = [flatten(config["loss"]) for config in distinct.values()]
    return [
        _subject(config, _label(own, settings))
        for config, own in zip(distinct.values(), settings, strict=True)
    ]


def _label(own: Config, everyone: list[Config]) -> str:
    """The loss's name, and the settings that tell it from its namesakes."""
    namesakes = [other for other in everyone if other["name"] == own["name"]]
    varied = [f"{key}={value}" for key, value in own.items() if any(n.get(key) != value for n in namesakes)]
    return " ".join([str(own["name"]), *varied])


def _subject(config: Config, label: str) -> Subject:
    num_classes, size = CLASSES, config["model"]["embedding_size"] or EMBEDDING_SIZE
    for key, value in flatten(config["loss"]).items():  # settings that imply a shape
        name = key.rpartition(".")[2]
        if name in ("weight", "class_counts") and isinstance(value, list) and len(value) > 1:
            num_classes = len(value)
        elif name == "num_classes" and isinstance(value, int):
            num_classes = value
        elif name == "embedding_size" and isinstance(value, int):
            size = value
    long_tail = torch.logspace(3, 1, max(num_classes, 2)).round().long().tolist()
    epochs = max(config["trainer"]["max_epochs"], EPOCHS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        objective = build_objective(
            config["loss"],
            num_classes=num_classes,
            embedding_size=size,
            class_counts=long_tail,
            max_epochs=epochs,
        )
    objective.set_epoch(epochs - 1)  # whatever is deferred has begun
    return Subject(label, objective, num_classes, size)
