"""Evidence that a folder's folders are not its classes, or that some of its images are masks."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path, PurePosixPath

import numpy as np

from losslab.data.files import visible
from losslab.data.listing import Listing
from losslab.data.names import simplified, splits_named, stem
from losslab.data.source import TRAIN, Source
from losslab.data.table import COLUMNS, SUFFIXES, read_plain
from losslab.errors import UserError
from losslab.phrases import some

LABEL_THEN_NUMBER = r"^(.+?)[._ -]*[0-9]+[.][^.]+$"
STORAGE_WORDS = re.compile(r"images?|imgs?|pictures|photos|data|batch|part|chunk|shard|fold|archive")
MASK_WORDS = re.compile(r"mask|annot|seg|label|trimap|^gt$|truth")
MEANT = "If the folders are the classes, list them in data.classes=[...]."
SAMPLE = 400  # images that are looked at for masks


@dataclass(frozen=True)
class LabelTable:
    """A table that names most of the images."""

    path: Path
    file_column: str
    columns: dict[str, dict[str, str]]  # the others that could hold labels: {name: {image's stem: cell}}

    def command(self) -> str:
        usual = [name for name in self.columns if simplified(name) in map(simplified, COLUMNS["label"])]
        label = (usual or list(self.columns))[0]
        binary = all(set(cells.values()) <= {"0", "1", "0.0", "1.0"} for cells in self.columns.values())
        settings = ["data=manifest", f"data.manifest={self.path}", f"data.path_column={self.file_column}"]
        settings += [] if binary and len(self.columns) > 1 and not usual else [f"data.label_column={label}"]
        return f"{shlex.join(settings)}\nColumns that could hold the labels: {some(list(self.columns))}."


def label_table(root: Path, images: Sequence[str]) -> LabelTable | None:
    stems = set(map(stem, images))
    for path in (root / entry.name for entry in visible(root) if entry.name.lower().endswith(SUFFIXES)):
        with suppress(UserError):
            columns = read_plain(path)
            for name, cells in columns.items():
                if 2 * len(stems.intersection(named := list(map(stem, cells)))) > len(stems):
                    few = {
                        key: column
                        for key, column in columns.items()
                        if 1 < len(set(column)) <= len(column) / 3
                    }
                    if few:
                        return LabelTable(
                            path, name, {key: dict(zip(named, few[key], strict=True)) for key in few}
                        )
    return None


def advice(root: Path, images: Sequence[str]) -> str:
    """How to read images whose folders do not give their classes."""
    if table := label_table(root, images):
        return f"{table.path.name} names these images. To read it:\n  {table.command()}"
    by_folder = defaultdict(list)
    for image in images:
        by_folder[image.partition("/")[0] if "/" in image else ""].append(image)
    splits = splits_named(by_folder)
    for top in sorted(by_folder, key=lambda name: (splits.get(name) != TRAIN, -len(by_folder[name]))):
        matches = [re.search(LABEL_THEN_NUMBER, PurePosixPath(image).name) for image in by_folder[top]]
        labels = sorted({match[1] for match in matches if match})
        if all(matches) and 1 < len(labels) <= len(matches) / 3 and not any(map(str.isdigit, labels)):
            command = shlex.join([f"data.root={root / top}", f"data.label_pattern={LABEL_THEN_NUMBER}"])
            return (
                f"The files' names start with {some(labels, 4)}. To take the classes from them:\n  {command}"
            )
        inner = {image.split("/")[1] for image in by_folder[top] if image.count("/") > 1}
        if len(by_folder) == 1 and inner:
            return f"If the classes lie deeper, set {shlex.quote(f'data.root={root / top}')}"
    return (
        "Give the labels in a table, with data=manifest, or take them from the names with data.label_pattern."
    )


def refuse_storage_folders(listing: Listing) -> None:
    root, inside = listing.root, defaultdict(list)  # each training class's images
    for entry in listing.entries:
        if entry.split == TRAIN:
            inside[entry.label].append(entry.id)
    images = [image for each in inside.values() for image in each]
    if len(inside) == 1:
        raise UserError(
            f"{root} has training images of one class, {some(list(inside))}. {advice(root, images)}"
        )
    held_out = defaultdict(list)
    for entry in listing.entries:
        if inside and entry.split != TRAIN:
            held_out[entry.id.partition("/")[0]].append(entry)
    if unlabelled := [name for name, each in held_out.items() if not any(e.label in inside for e in each)]:
        first, leave_out = held_out[unlabelled[0]][0], f"data.exclude=[{','.join(unlabelled)}]"
        raise UserError(
            f"In {root}, {' and '.join(f'{name}/' for name in unlabelled)} should have the training classes' "
            f"folders, not {first.label!r}, as in {root / first.id}. To draw the splits from the training "
            f"images instead, add {shlex.quote(leave_out)}"
        )
    for evidence in (*_nested(root, inside), *_stored(root, inside, images)):
        raise UserError(f"The folders in {root} do not seem to be its classes. {evidence}\n{MEANT}")


def _within(label: str, images: Sequence[str]) -> set[str]:
    """The paths below the class's folder."""
    return {image.partition(f"{label}/")[2] for image in images}


def _nested(root: Path, inside: dict[str, list[str]]) -> Iterator[str]:
    below = {label: _within(label, images) for label, images in inside.items()}
    folders = {
        label: {path.partition("/")[0] for path in paths if "/" in path} for label, paths in below.items()
    }
    for label, inner in folders.items():
        if len(again := sorted(inner & inside.keys() - {label})) > 1:
            place = root / inside[label][0].partition(f"{label}/")[0] / label
            yield (
                f"{label}/ holds {some(again, 4)} again. To read it alone: "
                f"{shlex.quote(f'data.root={place}')}"
            )
    for one, other in combinations(list(inside)[:6], 2) if len(inside) <= 6 else ():
        paths = {re.sub(r"\.\w+$", "", path) for path in below[one]}
        same = paths & {re.sub(r"\.\w+$", "", path) for path in below[other]}
        named_once = len({stem(path) for path in same}) == len(same) and not all(
            stem(p).isdigit() for p in same
        )
        words = {name for name in folders[one] & folders[other] if not name.isdigit()}
        if len(words) > 2 and named_once and 2 * len(same) > len(paths):
            place = root / inside[one][0].partition(f"{one}/")[0] / one
            yield (
                f"{one}/ and {other}/ hold the same names in the same folders, {some(sorted(words), 4)}. "
                f"To read one version: {shlex.quote(f'data.root={place}')}"
            )


def _stored(root: Path, inside: dict[str, list[str]], images: Sequence[str]) -> Iterator[str]:
    bare = {re.sub(r"\d+", "", simplified(label)) for label in inside}
    numbered = len(bare) == 1 and STORAGE_WORDS.search(min(bare))
    if table := label_table(root, images):
        folder_of = {stem(image): label for label, each in inside.items() for image in each}
        pairs = (
            {(cell, folder_of[key]) for key, cell in cells.items() if key in folder_of}
            for cells in table.columns.values()
        )
        agrees = any(len(each) == len(dict(each)) for each in pairs) or len(folder_of) < len(images) * 0.9
        has_labels = any(simplified(name) in map(simplified, COLUMNS["label"]) for name in table.columns)
        if not agrees and (has_labels or numbered or all(map(STORAGE_WORDS.fullmatch, bare))):
            yield (
                f"No column of a table that names the images matches {some(list(inside), 4)}. "
                f"{advice(root, images)}"
            )
    if numbered and re.search("images|imgs", min(bare)):
        yield f"{some(list(inside), 4)} only number the images. {advice(root, images)}"


def refuse_masks(root: Path, source: Source, *, whole_classes: bool) -> None:
    """Masks have a few flat values, share a suffix, folder or word, and are named after other images."""
    if source.thumbnails is None:
        return
    rows = np.random.default_rng(0).permutation(len(source.ids))[:SAMPLE]
    counts = np.sort([np.bincount(each.ravel(), minlength=256) for each in source.thumbnails[rows]])
    flatness = counts[:, -3:].sum(1) / counts.sum(1)
    marks = [_marks(source.ids[row]) for row in rows.tolist()]
    for pattern, count in Counter(mark for each in marks for mark in each).most_common():
        marked = np.array([pattern in each for each in marks])
        if (
            not max(3, 0.05 * len(rows)) <= count <= 0.8 * len(rows)
            or np.quantile(flatness[marked], 0.2) < 0.7
        ):
            continue
        if np.quantile(flatness[marked], 0.5) - np.quantile(flatness[~marked], 0.4) < 0.25:
            continue
        masks: list[int] = []
        photos: list[int] = []
        for row, name in enumerate(source.ids):
            (masks if pattern in _marks(name) else photos).append(row)
        is_class = not set(source.labels[masks]) & set(source.labels[photos])
        if (whole_classes or not is_class) and (
            twin := _twin(source, masks, photos, pattern, is_class=is_class)
        ):
            remedy = (
                f"To leave them out, add {shlex.quote(f'data.exclude={pattern}')}. If they are meant, add "
                "'data.include=*'"
            )
            if is_class and len(set(source.labels[photos])) == 1:
                remedy = f"{advice(root, [source.ids[row] for row in photos])}\n{MEANT}"
            raise UserError(
                f"{len(masks):,} of the {len(source.ids):,} images in {root} seem to be masks: they have a "
                f"few flat values, and are named after other images, as {twin[0]} is after {twin[1]}. "
                f"{remedy}"
            )


def _marks(path: str) -> list[str]:
    """Patterns for data.exclude that match this path."""
    *folders, name = path.split("/")
    words = re.findall(r"[._ -][^\W\d_]+|^[^\W\d_]+[._ -]", stem(name))
    return [
        *dict.fromkeys(
            [
                *folders,
                *(f"*{word}*" if not word[0].isalpha() else f"{word}*" for word in words),
                f"*{PurePosixPath(name).suffix.lower()}",
            ]
        )
    ]


def _twin(
    source: Source, masks: list[int], photos: list[int], pattern: str, *, is_class: bool
) -> tuple[str, str] | None:
    """A mask and its image, if most masks have one."""

    def key(row: int) -> tuple[object, ...]:
        name = stem(source.ids[row])
        if is_class:
            return (name,)
        return source.labels[row], *(re.findall(r"\d+", name) or [name.replace(pattern.strip("*"), "")])

    originals = {key(row): row for row in photos}
    twins = [(source.ids[row], source.ids[originals[key(row)]]) for row in masks if key(row) in originals]
    only_counted = len({re.sub(r"\d+", "", stem(mask)) for mask, _ in twins}) == 1
    if is_class and only_counted and not MASK_WORDS.search(twins[0][0].lower().rpartition("/")[0]):
        return None  # 1.png may well be in each class
    return twins[0] if 2 * len(twins) > len(masks) else None
