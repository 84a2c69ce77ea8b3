"""The DataModule: an epoch of fixed-shape training batches that depend on (seed, epoch) alone."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from losslab.data.augment import Augmentation
from losslab.data.dataset import Dataset
from losslab.data.feeds import choose_feed
from losslab.data.samplers import class_balanced, shuffled
from losslab.data.settings import DataSettings
from losslab.data.streams import stream
from losslab.errors import UserError

# This rank's rows or pixels, this rank's draws, and the global labels; each [accumulate, ...].
Batch = tuple[Tensor, ...]


class ImageDataModule(LightningDataModule):
    """Set `epoch`, iterate over `train_dataloader()`, and pass each slice of a batch to `prepare`."""

    def __init__(
        self,
        dataset: Dataset,
        settings: DataSettings,
        *,
        seed: int,
        per_class: int | None,
        accumulate: int,
        device: torch.device | str,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        super().__init__()
        self.dataset, self.seed, self.per_class, self.accumulate = dataset, seed, per_class, accumulate
        self.device = torch.device(device)
        self.epoch = 0

        smallest = 2 * max(per_class or 1, world_size)
        if settings.batch_size < smallest:
            need = f"two classes of loss.per_class={per_class} images"
            if smallest == 2 * world_size:
                need = f"two images on each of {world_size} devices"
            raise UserError(
                f"data.batch_size={settings.batch_size} must be at least {smallest}, to hold {need}."
            )
        self.batch_size = min(settings.batch_size, max(len(dataset.train), smallest))
        self.steps_per_epoch = math.ceil(len(dataset.train) / (self.batch_size * accumulate))

        self._share = np.array_split(np.arange(self.batch_size), world_size)[rank]
        self._augmentation = Augmentation.of(settings, dataset.preprocessing)
        self._feed = choose_feed(dataset.train.source, self._augmentation, self.device)

    def train_dataloader(self) -> "EpochLoader":
        return EpochLoader(self)

    def batches(self, epoch: int) -> Iterator[Batch]:
        train, count = self.dataset.train, self.steps_per_epoch * self.accumulate
        rng = stream("order", self.seed, epoch)
        if self.per_class is None:
            order = shuffled(len(train), count, self.batch_size, rng)
        else:
            order = class_balanced(train.labels, count, self.batch_size, self.per_class, rng)
        order = order.reshape(self.steps_per_epoch, self.accumulate, self.batch_size)
        draws = self._augmentation.draw(order.size, stream("augmentation", self.seed, epoch))
        draws = draws.reshape(*order.shape, -1).take(self._share, axis=2)
        yield from zip(
            self._feed.steps(train.rows[order].take(self._share, axis=2), draws),
            torch.from_numpy(draws).to(self.device),
            torch.from_numpy(train.labels[order]).to(self.device),
            strict=True,
        )

    def prepare(self, micro: Batch) -> tuple[Tensor, Tensor]:
        """This rank's images, uint8 [b, C, size, size] and channels-last, and the global batch's labels."""
        payload, draws, labels = micro
        images = self._augmentation.finish(self._feed.images(payload, draws), draws)
        return images.permute(0, 3, 1, 2), labels


class EpochLoader:
    """Stands in for a DataLoader. Each pass gives the batches of the module's current epoch."""

    def __init__(self, module: ImageDataModule) -> None:
        self.module = module

    def __len__(self) -> int:
        return self.module.steps_per_epoch

    def __iter__(self) -> Iterator[Batch]:
        return self.module.batches(self.module.epoch)
