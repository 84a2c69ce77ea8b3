"""Labelled image files, however they were found, and the step from them to a source."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from losslab.data.cache import decode_all
from losslab.data.images import SMALL_SIZE, Preprocessing
from losslab.data.source import TRAIN, Source
from losslab.errors import UserError
from losslab.phrases import lines, some

MAX_IMAGES = 20_000_000


class Entry(NamedTuple):
    split: int
    label: str
    id: str  # the path, relative to the listing's root where it lies under it
    group: str | None = None


@dataclass(frozen=True)
class Listing:
    origin: Path  # the folder or the manifest
    root: Path
    entries: list[Entry]
    notes: list[str]

    def indices(self, index_of: Mapping[str, int], known_as: str) -> np.ndarray:
        """Each entry's class index. An unknown class is an error."""
        unknown = {entry.label: entry.id for entry in reversed(self.entries) if entry.label not in index_of}
        if unknown:
            places = [f"{label!r}, as in {self.root / unknown[label]}" for label in sorted(unknown)[:20]]
            raise UserError(
                f"{self.origin} has {len(unknown):,} class(es) that are not among {known_as} "
                f"({some(list(index_of))}):{lines(places)}"
            )
        return np.array([index_of[entry.label] for entry in self.entries], np.int64)


def location(key: str, value: object) -> Path:
    """The absolute path that the setting `data.<key>` names."""
    if value is None or value == "":
        raise UserError(f"data.{key} is not set. Give a path, as in data.{key}=~/photos.")
    path = Path(os.path.abspath(Path(str(value)).expanduser()))  # noqa: PTH100 (links stay as they were typed)
    if not path.exists():
        raise UserError(f"data.{key}={value} does not exist.")
    return path


def preprocessing_for(image_size: int = 224, channels: int = 3, margin: int | None = None) -> Preprocessing:
    """Photos get the customary margin by default: 224 pixels out of 256."""
    size = Preprocessing(image_size, channels).size
    if margin is None:
        margin = 0 if size <= SMALL_SIZE else round(size / 14)
    return Preprocessing(size, channels, margin)


def load(listing: Listing, preprocessing: Preprocessing, *, skip_unreadable: bool = False) -> Source:
    """Decode the files. The classes are those of the training images, sorted by name."""
    if not isinstance(skip_unreadable, bool):
        raise UserError(f"data.skip_unreadable={skip_unreadable!r} must be true or false.")
    if len(listing.entries) > MAX_IMAGES:
        raise UserError(f"{listing.origin} has {len(listing.entries):,} images; the limit is {MAX_IMAGES:,}.")
    entries, notes = sorted(listing.entries), list(listing.notes)
    _classes(listing, entries)  # refuse before the slow part
    root = os.fspath(listing.root)
    paths = [os.path.join(root, entry.id) for entry in entries]  # noqa: PTH118 (Path is slow for so many)
    pixels, digests, errors = decode_all(listing.origin, paths, preprocessing)
    notes += refuse_unreadable(errors, [entry.id for entry in entries], skip_unreadable)
    entries = [entry for index, entry in enumerate(entries) if index not in errors]
    classes, labels = _classes(listing, entries)
    groups = None
    if entries[0].group is not None:
        numbers: dict[str | None, int] = {}
        groups = np.array([numbers.setdefault(entry.group, len(numbers)) for entry in entries])
    return Source(
        pixels=pixels,
        digests=digests,
        ids=[entry.id for entry in entries],
        labels=labels,
        splits=np.array([entry.split for entry in entries]),
        classes=classes,
        preprocessing=preprocessing,
        groups=groups,
        notes=notes + _lookalikes(classes) + _enlargement(listing.root, entries, preprocessing.size),
    )


def refuse_unreadable(errors: Mapping[int, UserError], ids: Sequence[str], skip: bool) -> list[str]:
    """Gives a note, if they are to be skipped."""
    if errors and not skip:
        raise UserError(
            f"{len(errors):,} of {len(ids):,} images cannot be read:"
            f"{lines([str(error) for error in errors.values()])}\n"
            "Mend or remove them, or set data.skip_unreadable=true."
        )
    return (
        [f"Skipped {len(errors):,} unreadable file(s): {some([ids[i] for i in errors])}."] if errors else []
    )


def _classes(listing: Listing, entries: list[Entry]) -> tuple[list[str], np.ndarray]:
    classes = sorted({entry.label for entry in entries if entry.split == TRAIN})
    if not classes:
        raise UserError(f"{listing.origin} has no readable training images.")
    if len(classes) == 1:
        raise UserError(
            f"{listing.origin} has training images of one class, {classes[0]!r}; a classifier needs at "
            "least two, each in a folder or under a label of its own."
        )
    index_of = {name: index for index, name in enumerate(classes)}
    return classes, Listing(listing.origin, listing.root, entries, []).indices(
        index_of, "the training classes"
    )


def _lookalikes(classes: list[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in classes:
        spellings[" ".join(name.casefold().split())].append(name)
    alike = [name for names in spellings.values() if len(names) > 1 for name in names]
    return [f"These count as separate classes, though they look alike: {some(alike)}."] if alike else []


def _enlargement(root: Path, entries: list[Entry], size: int) -> list[str]:
    """A note if a spread of the images are all far smaller than the size that they are trained at."""
    longest = 0
    for entry in entries[:: max(1, len(entries) // 8)]:
        with Image.open(root / entry.id) as image:
            longest = max(longest, *image.size)
    if 2 * longest > size or size <= SMALL_SIZE:
        return []
    return [f"The images seem to be {longest} pixels: data.image_size={max(longest, 8)} is faster."]
