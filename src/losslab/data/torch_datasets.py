"""`data=dataset`: any map-style Dataset of (image, label) pairs, or of dicts that hold the two."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from losslab.data.cache import DecodedSet, spool
from losslab.data.images import Preprocessing, read_each
from losslab.data.listing import MAX_IMAGES, Entry, Listing, load, source_of
from losslab.data.names import class_name
from losslab.data.pixels import ImageLike
from losslab.data.source import SPLIT_NAMES, Source
from losslab.errors import UserError
from losslab.phrases import some

KEYS = {
    "image": ("image", "img", "pixel_values"),
    "label": ("label", "labels", "fine_label", "target", "class"),
}
NO_TRANSFORMS = "Give the Dataset no transform: losslab scales and normalises, and data.transform augments."


def datasets(
    train: Any,
    val: Any = None,
    test: Any = None,
    class_names: Sequence[str] | None = None,
    image_key: str | None = None,
    label_key: str | None = None,
    skip_unreadable: bool = False,
    **size: Any,
) -> Source:
    if train is None:
        raise UserError(
            "data=dataset needs a Dataset, as in +data.train._target_=torchvision.datasets.ImageFolder "
            "+data.train.root=~/photos. To score a model on one, name it again in the same way."
        )
    parts = {split: each for split, each in enumerate((train, val, test)) if each is not None}
    preprocessing = Preprocessing.configured(**size)
    if all(map(_is_plain_folder, parts.values())) and not class_names:
        return load(_list_folders(parts), preprocessing, skip_unreadable=skip_unreadable)
    readers = {
        split: _Reader(
            dataset, f"data.{SPLIT_NAMES[split]}", {"image": image_key, "label": label_key}, class_names
        )
        for split, dataset in parts.items()
    }
    for reader in readers.values():
        reader.refuse_chance(preprocessing)
    return source_of(partial(_decode, readers), preprocessing, skip_unreadable)


def _is_plain_folder(dataset: Any) -> bool:
    """An ImageFolder that changes nothing. Its files are read directly, and so only once for all runs."""
    from torchvision.datasets.folder import ImageFolder, default_loader

    plain = type(dataset) is ImageFolder and dataset.loader is default_loader
    return plain and dataset.transform is None and dataset.target_transform is None


def _list_folders(parts: dict[int, Any]) -> Listing:
    root = Path(os.path.commonpath([Path(each.root).absolute() for each in parts.values()]))
    entries = [
        Entry(split, class_name(each.classes[label]), Path(path).absolute().relative_to(root).as_posix())
        for split, each in parts.items()
        for path, label in each.samples
    ]
    shown = [entry for entry in entries if not any(part.startswith(".") for part in entry.id.split("/"))]
    return Listing(root, root, shown, {})


class _Reader:
    def __init__(
        self, dataset: Any, setting: str, keys: dict[str, str | None], class_names: Sequence[str] | None
    ) -> None:
        if isinstance(dataset, Mapping | str) or not all(
            hasattr(dataset, each) for each in ("__len__", "__getitem__")
        ):
            raise UserError(
                f"{setting} should be one Dataset with a length, by _target_, but is a "
                f"{type(dataset).__name__}. If it holds several splits, choose one, as in "
                f"+{setting}.split=train."
            )
        if not 0 < len(dataset) <= MAX_IMAGES:
            raise UserError(f"{setting} has {len(dataset):,} items, and should have 1 to {MAX_IMAGES:,}.")
        self.dataset, self.setting = dataset, setting
        first = dataset[0]
        self.places = (
            [self._key(first, *pair) for pair in keys.items()] if isinstance(first, Mapping) else [0, 1]
        )
        inner = dataset
        while isinstance(inner, torch.utils.data.Subset):
            inner = inner.dataset
        feature = getattr(inner, "features", None)
        described = (
            getattr(feature.get(self.places[1]), "names", None) if isinstance(feature, Mapping) else None
        )
        self.names = class_names or described or getattr(inner, "classes", None)

    def _key(self, item: Mapping[str, Any], role: str, given: str | None) -> Any:
        for key in (given,) if given else KEYS[role]:
            if key in item:
                return key
        raise UserError(
            f"The items of {self.setting} have {some(list(item))}. Name one with data.{role}_key."
        )

    def item(self, index: int) -> tuple[ImageLike, int | str]:
        """Labels that are numbers stay so, unless the classes have names."""
        item = self.dataset[index]
        if not isinstance(item, Mapping | tuple | list) or len(item) < 2:
            raise UserError(
                f"The items of {self.setting} should be (image, label), not {type(item).__name__}."
            )
        image, label = (item[place] for place in self.places)
        if not isinstance(label, str):
            values = np.asarray(label).ravel()
            if len(values) != 1 or values.dtype.kind not in "biuf" or values[0] % 1:
                raise UserError(
                    f"Item {index} of {self.setting} has the label {label!r}. An image has one class."
                )
            label = int(values[0])
            if self.names is not None and not 0 <= label < len(self.names):
                raise UserError(
                    f"Item {index} of {self.setting} has the label {label}, but there are {len(self.names)} "
                    "class names. If this split has no labels, leave it out."
                )
            label = label if self.names is None else str(self.names[label])
        return self._image(image), class_name(label) if isinstance(label, str) else label

    def _image(self, image: Any) -> ImageLike:
        if isinstance(image, Image.Image | str | os.PathLike):
            return image
        pixels = np.asarray(image)
        if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and (torch.is_tensor(image) or pixels.shape[2] > 4):
            pixels = np.moveaxis(pixels, 0, -1)
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
            raise UserError(
                f"The images of {self.setting} have the shape {list(np.shape(image))}: neither grey nor RGB."
            )
        if pixels.dtype not in (np.uint8, np.uint16, np.int16):
            white = 1 if pixels.dtype.kind in "fb" else 255
            if not 0 <= pixels.min() <= pixels.max() <= white:
                raise UserError(
                    f"An image of {self.setting} has {pixels.dtype} values from {pixels.min():g} to "
                    f"{pixels.max():g}, outside 0 to {white}. {NO_TRANSFORMS}"
                )
            pixels = np.rint(pixels * (255 / white)).astype(np.uint8)
        return pixels

    def refuse_chance(self, preprocessing: Preprocessing) -> None:
        """Images are read once, so a random transform would be frozen, and differently in every process."""
        for index in range(min(len(self.dataset), 8)):
            reads = list(read_each(preprocessing.load, (self.item(index)[0] for _ in range(3))))
            if len({each.tobytes() for each in reads if isinstance(each, np.ndarray)}) > 1:
                raise UserError(f"{self.setting} gives another image each time it is asked. {NO_TRANSFORMS}")


def _decode(readers: dict[int, _Reader], preprocessing: Preprocessing) -> tuple[Listing, DecodedSet]:
    entries = []

    def images() -> Iterator[ImageLike]:
        for split, reader in readers.items():
            for index in range(len(reader.dataset)):
                image, label = reader.item(index)
                entries.append(Entry(split, str(label), f"{SPLIT_NAMES[split]}/{index:05d}"))
                yield image

    return Listing(Path("The data"), Path(), entries, {}), spool(images(), preprocessing)
