"""A source and the settings make the three splits that a trial uses."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from losslab.data.conditions import corrupt, share_of, tail_counts
from losslab.data.copies import Likeness, likeness, settle_copies
from losslab.data.images import Preprocessing
from losslab.data.settings import DataSettings
from losslab.data.source import SPLIT_NAMES, TEST, TRAIN, VAL, Source
from losslab.data.splits import apportion, deal, hold_out, keep_per_class
from losslab.data.streams import stream
from losslab.errors import UserError
from losslab.phrases import count, some

UNUSED = -1


@dataclass(frozen=True, eq=False)
class Split:
    """Some `rows` of a source, and the labels that the trial sees for them."""

    source: Source
    rows: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def ids(self) -> list[str]:
        return [self.source.ids[row] for row in self.rows.tolist()]

    @property
    def digests(self) -> np.ndarray:
        return self.source.digests[self.rows]

    def read(self, places: np.ndarray | slice) -> np.ndarray:
        """The evaluation view of some of the split's images, uint8 [n, size, size, C]."""
        return self.source.preprocessing.view(self.source.pixels[self.rows[places]])


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: list[str]
    train: Split
    val: Split
    test: Split
    preprocessing: Preprocessing
    notes: list[str]
    likeness: Likeness

    @cached_property
    def class_counts(self) -> list[int]:
        return np.bincount(self.train.labels, minlength=len(self.classes)).tolist()

    @cached_property
    def fingerprint(self) -> str:
        """Stands for the content. The test images' ids count too, since a trial's predictions carry them."""
        splits = (self.train, self.val, self.test)
        header = [
            self.classes,
            self.preprocessing.essentials(),
            [len(split) for split in splits],
            self.test.ids,
        ]
        content = hashlib.sha256(json.dumps(header).encode())
        for split in splits:
            content.update(split.digests.tobytes() + split.labels.tobytes())
        return content.hexdigest()[:16]


def make_dataset(source: Source, settings: DataSettings) -> Dataset:
    """Draw the missing splits and apply the conditions. Only `split_seed` makes this vary."""
    if len(source.classes) < 2:
        raise UserError(f"The data has one class, {some(source.classes)}; a classifier needs at least two.")
    alike = likeness(source, near=settings.near_copies)
    if settings.folds:
        splits, notes = _fold(source, alike, settings.folds, settings)
    elif settings.fold is not None:
        raise UserError(f"data.fold={settings.fold} needs data.folds, the number of folds.")
    else:
        usable, notes = settle_copies(source, alike, settings.duplicates)
        splits = np.where(usable, source.splits, UNUSED)
    if untrained := _absent(source, source.labels[splits == TRAIN]):
        raise UserError(
            f"With data.duplicates={settings.duplicates}, no training image is left of {some(untrained)}."
        )
    notes += _draw_missing(source, alike, splits, settings)
    train, train_notes = _training_split(source, np.flatnonzero(splits == TRAIN), settings)
    val, test = (_scored_split(source, splits, split, settings) for split in (VAL, TEST))
    for name, split in (("validation", val), ("test", test)):
        if absent := _absent(source, split.labels):
            notes.append(f"The {name} split has no image of {some(absent)}.")
    skipped = [f"Skipped {len(names):,} {why}: {some(names, 3)}." for why, names in source.skipped.items()]
    notes = [*skipped, *source.notes, *notes, *train_notes]
    return Dataset(settings.name, list(source.classes), train, val, test, source.preprocessing, notes, alike)


def with_all_images(dataset: Dataset, settings: DataSettings) -> Dataset:
    """Every image trains. A few of them fill the other splits, whose scores then mean nothing."""
    source = dataset.train.source
    train, notes = _training_split(source, np.arange(len(source.ids)), settings)
    few = np.unique(train.labels, return_index=True)[1][:16]
    token = Split(source, train.rows[few], train.labels[few])
    return replace(dataset, train=train, val=token, test=token, notes=notes)


def _counts(source: Source, labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels, minlength=len(source.classes))


def _absent(source: Source, labels: np.ndarray) -> list[str]:
    return [source.classes[c] for c in np.flatnonzero(_counts(source, labels) == 0).tolist()]


def _fold(
    source: Source, alike: Likeness, folds: int, settings: DataSettings
) -> tuple[np.ndarray, list[str]]:
    """One fold is the test split, and all other images are for training."""
    if (fold := settings.fold or 0) >= folds:
        raise UserError(f"data.fold={fold} should be from 0 to {folds - 1}, since data.folds={folds}.")
    fold_of = _dealt(source, alike, folds, settings.split_seed)
    if fold_of.max() < folds - 1:
        raise UserError(f"There are too few distinct images or groups for data.folds={folds}.")
    notes = ["The folds are drawn from all the images, whatever their given splits."] * bool(
        source.splits.any()
    )
    if (untested := fold_of < 0).any():
        notes.append(
            f"{untested.sum():,} image(s) are in no fold, since their class has no other group to train on."
        )
    return np.where(fold_of == fold, TEST, TRAIN), notes


@lru_cache(maxsize=2)
def _dealt(source: Source, alike: Likeness, folds: int, seed: int) -> np.ndarray:
    return deal(source.labels, alike.unit, folds, stream("folds", seed))


def _draw_missing(source: Source, alike: Likeness, splits: np.ndarray, settings: DataSettings) -> list[str]:
    """Fill in `splits` where the source gives no test or no validation images."""
    missing = [split for split in (TEST, VAL) if split not in (splits if settings.folds else source.splits)]
    if not missing:
        return []
    units, notes, sizes = (
        alike.unit,
        [],
        np.bincount(alike.near if settings.folds else alike.near[splits == TRAIN]),
    )
    if settings.near_copies and len(sizes := sizes[sizes > 1]):
        notes.append(
            f"{sizes.sum():,} images form {count(len(sizes), 'set')} of near-copies, of up to "
            f"{sizes.max():,}. Each set stays in one split."
        )
    whole = _counts(source, source.labels[splits == TRAIN])
    for split in missing:
        donor, counts = TRAIN, whole
        if (
            split == VAL
            and settings.imbalance > 1
            and settings.tail_val_from == "test"
            and not settings.folds
        ):
            donor, counts = TEST, _counts(source, source.labels[splits == TEST])
        fraction = settings.val_fraction if split == VAL else settings.test_fraction
        rows, rng = (
            np.flatnonzero(splits == donor),
            stream(SPLIT_NAMES[split], settings.split_seed, *[settings.fold or 0] * bool(settings.folds)),
        )
        drawn = rows[hold_out(source.labels[rows], units[rows], share_of(counts, fraction), rng)]
        if not len(drawn):
            raise UserError(
                f"There are too few images to draw a {SPLIT_NAMES[split]} split. A class needs three "
                "distinct images, or three groups, to appear in training, validation and test. Near-copies "
                "count as one, unless data.near_copies=false."
            )
        splits[drawn] = split
        if donor == TEST:
            notes.append(
                f"Validation takes {len(drawn):,} images out of the test split, so that the tail is cut from "
                "all the training images; data.tail_val_from=train keeps the test split whole."
            )
    return notes


def _training_split(source: Source, rows: np.ndarray, settings: DataSettings) -> tuple[Split, list[str]]:
    notes, quotas = [], _counts(source, source.labels[rows])
    if settings.imbalance > 1:
        largest_first = np.argsort(-_counts(source, source.labels), kind="stable")
        tail = tail_counts(quotas.max(), len(quotas), settings.imbalance)
        quotas[largest_first] = np.minimum(quotas[largest_first], tail)
    quotas = share_of(quotas, settings.fraction)
    if quotas.sum() < len(rows):
        notes.append(
            f"Training keeps {quotas.sum():,} of {len(rows):,} images: "
            f"{quotas.max():,} in the largest class and {quotas.min():,} in the smallest."
        )
        rows = rows[keep_per_class(source.labels[rows], quotas, stream("subset", settings.split_seed))]
    labels = source.labels[rows]
    if settings.label_noise:
        labels = corrupt(labels, len(quotas), settings.label_noise, stream("noise", settings.split_seed))
        notes.append(f"{np.sum(labels != source.labels[rows]):,} training labels are wrong on purpose.")
    return Split(source, rows, labels), notes


def _scored_split(source: Source, splits: np.ndarray, split: int, settings: DataSettings) -> Split:
    rows = np.flatnonzero(splits == split)
    if not len(rows):
        raise UserError(f"With data.duplicates=drop, no {SPLIT_NAMES[split]} image is left.")
    if settings.max_eval is not None and len(rows) > settings.max_eval:
        if settings.max_eval < len(source.classes):
            raise UserError(
                f"data.max_eval={settings.max_eval} must be at least the number of classes, "
                f"{len(source.classes)}."
            )
        quotas = apportion(_counts(source, source.labels[rows]), settings.max_eval)
        rows = rows[keep_per_class(source.labels[rows], quotas, stream("cap", settings.split_seed, split))]
    return Split(source, rows, source.labels[rows])
