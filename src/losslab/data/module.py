"""The DataModule. Its batches are uint8 images [b, C, size, size], channels-last, and their labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from losslab.data.activations import Activations, FrozenLayers, View
from losslab.data.augment import FLIP, Augmentation
from losslab.data.dataset import Dataset, Split
from losslab.data.feeds import Feed, Transform
from losslab.data.mixing import MixedBatch, Mixing
from losslab.data.samplers import class_balanced, shuffled, spread_rows, weighted
from losslab.data.settings import DataSettings
from losslab.data.streams import stream
from losslab.errors import UserError

CPU = torch.device("cpu")
HALVES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


@dataclass(frozen=True)
class Placement:
    """What the batches depend on, of the Trainer's settings."""

    device: torch.device = CPU
    rank: int = 0
    world_size: int = 1
    accumulate: int = 1


class ImageDataModule(LightningDataModule):
    """An epoch's training batches all have one shape, and depend on the seed and the epoch alone.

    With `frozen` layers, all batches hold their output in place of images.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: DataSettings,
        *,
        seed: int = 0,
        per_class: int | None = None,
        transform: Transform | None = None,
        eval_batch_size: int = 256,
        frozen: FrozenLayers | None = None,
    ) -> None:
        super().__init__()
        self.dataset, self.settings, self.seed = dataset, settings, seed
        self.per_class, self.transform, self.eval_batch_size = per_class, transform, eval_batch_size
        self.augmentation = Augmentation.of(settings, dataset.preprocessing)
        self.mixing = Mixing(settings.mixup, settings.cutmix) if settings.mixup or settings.cutmix else None

        self.frozen = frozen
        self.activations: Activations | None = None

    def setup(self, stage: str) -> None:
        if self.frozen and not self.activations:
            dataset, augmentation = self.dataset, self.augmentation
            precision = HALVES.get(str(self.trainer and self.trainer.precision), torch.float32)
            count = min(self.settings.views or 1, augmentation.distinct_views)
            views = [
                View(dataset.train.source, self.frozen, augmentation, each, precision)
                for each in range(count)
            ]
            rows = np.concatenate([split.rows for split in (dataset.train, dataset.val, dataset.test)])
            self.activations = Activations(views, rows, dataset.train.rows, self.placement.device)

    @property
    def placement(self) -> Placement:
        if (trainer := self.trainer) is None:
            return Placement()
        return Placement(
            trainer.strategy.root_device,
            trainer.global_rank,
            trainer.world_size,
            trainer.accumulate_grad_batches,
        )

    def batch_size(self, world_size: int) -> int:
        """Over all processes."""
        asked, smallest = self.settings.batch_size, 2 * max(self.per_class or 1, world_size)
        if asked < smallest:
            raise UserError(
                f"data.batch_size={asked} must be at least {smallest}, to hold two "
                + (
                    f"images on each of {world_size} devices."
                    if smallest == 2 * world_size
                    else f"classes of loss.per_class={self.per_class} images."
                )
            )
        return min(asked, max(len(self.dataset.train), smallest))

    def train_dataloader(self) -> "TrainingLoader":
        return TrainingLoader(self, self.placement)

    def val_dataloader(self) -> "EvaluationLoader":
        return self._held_out(self.dataset.val, self.trainer.limit_val_batches if self.trainer else 1.0)

    def test_dataloader(self) -> "EvaluationLoader":
        return self._held_out(self.dataset.test, self.trainer.limit_test_batches if self.trainer else 1.0)

    def probe_dataloader(self, limit: int) -> "EvaluationLoader":
        """About `limit` training images, as evaluation sees them."""
        train = self.dataset.train
        return EvaluationLoader(self, train, spread_rows(train.labels, limit))

    def _held_out(self, split: Split, limit: float) -> "EvaluationLoader":
        """Where Lightning takes only the first batches, those are a random sample of the split."""
        whole = isinstance(limit, float) and limit == 1
        places = np.arange(len(split)) if whole else stream("limit").permutation(len(split))
        return EvaluationLoader(self, split, places)


class TrainingLoader:
    """Each pass gives this rank's share of the Trainer's current epoch, augmented on the device."""

    def __init__(self, data: ImageDataModule, placement: Placement) -> None:
        self.data, self.placement = data, placement
        self.batch_size = data.batch_size(placement.world_size)

    def __len__(self) -> int:
        accumulate = self.placement.accumulate
        return accumulate * math.ceil(len(self.data.dataset.train) / (self.batch_size * accumulate))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor] | MixedBatch]:
        # A generator, so that the epoch is read at the first batch: on a resume Lightning calls this earlier.
        trainer: Any = self.data.trainer
        yield from self.batches(trainer.current_epoch if trainer and not trainer.overfit_batches else 0)

    def batches(
        self, epoch: int, order: np.ndarray | None = None
    ) -> Iterator[tuple[Tensor, Tensor] | MixedBatch]:
        data, train, device = self.data, self.data.dataset.train, self.placement.device
        order = self._order(stream("order", data.seed, epoch)) if order is None else order
        share = np.array_split(np.arange(order.shape[1]), self.placement.world_size)[self.placement.rank]
        if data.activations:  # each image goes through its views in turn
            count, own = len(data.activations.views), order.take(share, axis=1)
            views = (stream("views", data.seed).integers(count, size=len(train))[own] + epoch) % count
            labels = torch.from_numpy(train.labels[own]).to(device)
            yield from zip(data.activations.batches(train.rows[own], views), labels, strict=True)
            return
        if data.mixing:
            share = np.r_[share[0] - 1, share]
        draws = data.augmentation.draw(order.size, stream("augmentation", data.seed, epoch))
        if data.settings.alternate_flips and data.settings.flip:
            draws[:, FLIP] = (
                stream("flips", data.seed).integers(2, size=len(train))[order.ravel()] + epoch
            ) % 2
        draws = draws.reshape(*order.shape, -1).take(share, axis=1)
        on_device, own = torch.from_numpy(draws).to(device), order.take(share, axis=1)

        feed = Feed(train.source, data.augmentation, device)
        if data.transform:
            seeds = stream("transform", data.seed, epoch).integers(2**32, size=order.shape)[:, share]
            framed = feed.transformed(train.rows[own], draws, seeds, data.transform)
        else:
            framed = feed.plain(train.rows[own], draws, on_device)
        chance = stream("mixing", data.seed, epoch)
        for images, batch_draws, truth in zip(
            framed, on_device, torch.from_numpy(train.labels[own]).to(device), strict=True
        ):
            images = data.augmentation.finish(images, batch_draws)
            yield data.mixing(images, truth, chance) if data.mixing else (images.permute(0, 3, 1, 2), truth)

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        data, labels = self.data, self.data.dataset.train.labels
        if data.per_class:
            order = class_balanced(labels, len(self), self.batch_size, data.per_class, rng)
            return rng.permuted(order, axis=1) if data.mixing else order  # or neighbours would share a class
        if data.settings.sampler == "weighted":
            return weighted(labels, len(self), self.batch_size, rng)
        return shuffled(len(labels), len(self), self.batch_size, rng)


class EvaluationLoader:
    """Ranks take whole batches in turn, so that an image's batch does not depend on how many there are.

    All ranks need the same number of batches, so one that runs short repeats the last.
    `places` lists this rank's images, by which repeats can be told.
    """

    def __init__(self, data: ImageDataModule, split: Split, places: np.ndarray) -> None:
        batch_size, placement, self._activations = data.eval_batch_size, data.placement, data.activations
        batches = [places[start : start + batch_size] for start in range(0, len(places), batch_size)]
        batches += batches[-1:] * (-len(batches) % placement.world_size)
        self.split, self._batches = split, batches[placement.rank :: placement.world_size]
        self.places = np.concatenate(self._batches)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for places in self._batches:
            if self._activations:
                images = torch.from_numpy(self._activations.views[0].read(self.split.rows[places]))
            else:
                images = torch.from_numpy(self.split.read(places)).permute(0, 3, 1, 2)
            yield images, torch.from_numpy(self.split.labels[places])
