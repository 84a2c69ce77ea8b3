"""Labelled image files, however they were found, and the step from them to a source."""

import os
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from losslab.data.cache import DecodedSet, decode_all, decoded_count
from losslab.data.images import SMALL_SIZE, Preprocessing, read_each
from losslab.data.parallel import cores
from losslab.data.pixels import FIRST_RULES, UnreadableImageError
from losslab.data.ranges import common_range
from losslab.data.source import TRAIN, Source
from losslab.errors import UserError
from losslab.phrases import lines, some

MAX_IMAGES = 20_000_000
ALIKE_ERRORS = 100  # beyond this many of one kind, a few stand for all
ANY_RANGE = (0.0, 65_535.0)  # for a first decoding, which measures the range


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
    skipped: dict[str, list[str]]  # names, by why they are not among the entries
    notes: Sequence[str] = ()
    order: Sequence[str] = ()  # of the classes, where the user gave one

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


def load(listing: Listing, preprocessing: Preprocessing, *, skip_unreadable: bool = False) -> Source:
    """Decode the files. The classes are those of the training images, by name or by number."""
    if len(listing.entries) > MAX_IMAGES:
        raise UserError(f"{listing.origin} has {len(listing.entries):,} images; the limit is {MAX_IMAGES:,}.")
    listing = replace(listing, entries=sorted(listing.entries))
    _classes(listing)  # refuse before the slow part
    root = os.fspath(listing.root)
    paths = [os.path.join(root, entry.id) for entry in listing.entries]  # noqa: PTH118 (Path is slow)
    source = source_of(
        lambda how: (listing, decode_all(listing.origin, paths, how)), preprocessing, skip_unreadable
    )
    return replace(source, notes=[*source.notes, *_enlargement(listing.root, source.ids, preprocessing.size)])


def source_of(
    decode: Callable[[Preprocessing], tuple[Listing, DecodedSet]],
    preprocessing: Preprocessing,
    skip_unreadable: bool,
) -> Source:
    """`decode` is called again if some images have more than 8 bits, once their range is known."""
    if not isinstance(skip_unreadable, bool):
        raise UserError(f"data.skip_unreadable={skip_unreadable!r} must be true or false.")
    measures = preprocessing.value_range is None and preprocessing.rules > FIRST_RULES
    listing, decoded = decode(replace(preprocessing, value_range=ANY_RANGE) if measures else preprocessing)
    deep, notes = ~np.isnan(decoded.records["extent"][:, 0]), list(listing.notes)
    if measures and deep.any():
        trains = [
            entry.split == TRAIN for place, entry in enumerate(listing.entries) if place not in decoded.errors
        ]
        preprocessing = replace(preprocessing, value_range=common_range(decoded.records["extent"][trains]))
        listing, decoded = decode(preprocessing)
    if deep.any() and (span := preprocessing.value_range):
        notes.append(
            f"{deep.sum():,} image(s) have more than 8 bits: {span[0]:g} is black, and {span[1]:g} white."
        )
    if extra := decoded.records["extra_band"].sum():
        notes.append(f"{extra:,} image(s) have a fourth band, such as infrared, which is not used.")
    if decoded.errors and not skip_unreadable:
        raise UserError(
            f"{unreadable(decoded.errors, len(listing.entries))}\nMend or remove them, or set "
            "data.skip_unreadable=true."
        )
    skipped = listing.skipped | {
        "unreadable file(s)": [listing.entries[place].id for place in decoded.errors]
    }
    entries = [entry for place, entry in enumerate(listing.entries) if place not in decoded.errors]
    classes, labels = _classes(replace(listing, entries=entries))
    numbers: dict[str | None, int] = {}
    groups = np.array([numbers.setdefault(entry.group, len(numbers)) for entry in entries])
    return Source(
        pixels=decoded.pixels,
        digests=decoded.digests,
        ids=[entry.id for entry in entries],
        labels=labels,
        splits=np.array([entry.split for entry in entries]),
        classes=classes,
        preprocessing=preprocessing,
        groups=None if entries[0].group is None else groups,
        notes=notes + _lookalikes(classes),
        thumbnails=decoded.thumbnails,
        skipped={why: names for why, names in skipped.items() if names},
    )


def unreadable(errors: Mapping[int, UnreadableImageError], total: int) -> str:
    by_reason = defaultdict(list)
    for error in errors.values():
        by_reason[error.reason].append(error.name)
    found = [
        f"{some(names, len(names) if len(names) <= ALIKE_ERRORS else 3)}: {reason}."
        for reason, names in sorted(by_reason.items(), key=lambda pair: -len(pair[1]))[:ALIKE_ERRORS]
    ]
    return f"{len(errors):,} of {total:,} images cannot be read:{lines(found)}"


def _classes(listing: Listing) -> tuple[list[str], np.ndarray]:
    classes = sorted({entry.label for entry in listing.entries if entry.split == TRAIN})
    if listing.order:
        classes.sort(key=listing.order.index)
    elif all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) for name in classes):
        classes.sort(key=float)
    if not classes:
        raise UserError(f"{listing.origin} has no readable training images.")
    if len(classes) == 1:
        raise UserError(
            f"{listing.origin} has training images of one class, {classes[0]!r}; a classifier needs at "
            "least two, each in a folder or under a label of its own."
        )
    return classes, listing.indices(
        {name: index for index, name in enumerate(classes)}, "the training classes"
    )


def _lookalikes(classes: list[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in classes:
        spellings[" ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")].append(name)
    alike = [name for names in spellings.values() if len(names) > 1 for name in names]
    return [f"These count as separate classes, though they look alike: {some(alike)}."] if alike else []


def size_that_holds(root: Path, ids: Sequence[str], limit: int) -> int | None:
    """The smallest `data.image_size` that shrinks none of the files, if that is within the limit."""
    longest = 0
    for name in ids:
        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(root / name) as image:
            if (longest := max(longest, *image.size, 8)) > limit:
                return None
    return longest or None


def decoding_seconds(listing: Listing, preprocessing: Preprocessing) -> float:
    """What `load` will take, judged by a spread of the files."""
    preprocessing = replace(preprocessing, value_range=preprocessing.value_range or ANY_RANGE)
    if (left := len(listing.entries) - decoded_count(listing.origin, preprocessing)) <= 0:
        return 0
    paths = [listing.root / entry.id for entry in listing.entries[:: max(1, len(listing.entries) // 16)]]
    list(read_each(preprocessing.decode, paths[:1]))  # imports are not part of the pace
    began = time.thread_time()
    for path in paths:
        with suppress(UnreadableImageError):
            preprocessing.decode(path)
    return (time.thread_time() - began) / len(paths) * left / cores()


def _enlargement(root: Path, ids: Sequence[str], size: int) -> list[str]:
    """A note if the images seem far smaller than the size that they are trained at."""
    spread = ids[:: max(1, len(ids) // 32)]
    if size <= SMALL_SIZE or not (enough := size_that_holds(root, spread, size // 2)):
        return []
    return [f"The images seem to be {enough} pixels: data.image_size={enough} is faster."]
