"""`data=folder`: one folder per class, with or without train/, val/ and test/ above them."""

from pathlib import Path
from typing import Any

from losslab.data.files import by_kind, is_image, other_format, visible, walk
from losslab.data.images import Preprocessing
from losslab.data.layout import advice, refuse_masks, refuse_storage_folders
from losslab.data.listing import Entry, Listing, load, location
from losslab.data.names import class_name, simplified, splits_named
from losslab.data.selection import Selection
from losslab.data.source import SPLIT_NAMES, TRAIN, Source
from losslab.errors import UserError
from losslab.phrases import some

LAYOUT = "Expected <class>/<images>, or train/<class>/<images> with optional val/ and test/ beside it."
EVERYTHING = Selection()


def folder(root: str | Path | None, skip_unreadable: bool = False, **options: Any) -> Source:
    selection, shape = Selection.among(options)
    preprocessing, path = Preprocessing.configured(**shape), location("root", root)
    if not path.is_dir():
        reader = "data=npz data.root" if path.suffix == ".npz" else "data=manifest data.manifest"
        raise UserError(f"data.root={root} is a file. To read it: {reader}={root}")
    listing = list_folder(path, selection)
    if not selection.class_names and selection.label_pattern is None:
        refuse_storage_folders(listing)
    source = load(listing, preprocessing, skip_unreadable=skip_unreadable)
    if selection.include is None:
        refuse_masks(path, source, whole_classes=not selection.class_names)
    return source


def list_folder(root: Path, selection: Selection = EVERYTHING) -> Listing:
    entries: list[Entry] = []
    empty, strays, others = [], [], []
    splits = split_folders(root, selection)
    by_name = selection.label_pattern is not None
    for split, prefix in ({s: _inner(root, name) for s, name in splits.items()} or {TRAIN: ""}).items():
        for child in visible(root / prefix):
            path, label = prefix + child.name, class_name(child.name)
            files = [f"{path}/{name}" for name in walk(root / path)] if child.is_dir() else [path]
            images = list(filter(is_image, files))
            others += [file for file in files if not is_image(file) and selection.keeps(file)]
            if child.is_dir() or by_name:
                entries += [Entry(split, label, file) for file in images]
            else:
                strays += images
            if child.is_dir() and not images and not selection.excludes(path):
                empty.append(path)
    foreign = [
        name for name in others if other_format(name) and name.startswith(tuple(f"{e}/" for e in empty))
    ]
    if foreign and not (entries and (selection.class_names or by_name)):
        raise UserError(
            f"Some folders of {root} hold images only in formats that losslab does not read: "
            f"{by_kind(foreign)}. Convert them to PNG or TIFF, or leave their folders out with data.exclude."
        )
    if not entries:
        hint = advice(root, strays) if strays else f"It has {by_kind(others)}." if others else ""
        raise UserError(f"{root} has no class folders with images in them. {LAYOUT} {hint}".strip())
    skipped = {
        "folder(s) beside the splits": [
            name for name in _folders(root) if splits and name not in splits.values()
        ],
        "folder(s) without images": empty,
        "image(s) outside any class folder": strays,
        "image(s) in formats that losslab does not read": list(filter(other_format, others)),
        "file(s) that are not images": [name for name in others if not other_format(name)],
    }
    return selection.apply(Listing(root, root, entries, skipped))


def split_folders(root: Path, selection: Selection = EVERYTHING) -> dict[int, str]:
    """{split: folder name}, or nothing where the top folders are classes (one may be called `train`)."""
    names = [name for name in _folders(root) if not selection.excludes(name)]
    named = splits_named(names)
    if set(selection.class_names) & set(named) and set(selection.class_names) <= set(map(class_name, names)):
        return {}
    nested = [name for name in named if _folders(root / name)]
    if len(named) < len(names) and not {TRAIN} < set(named.values()):
        if not nested:
            return {}
        if len(named) == 1:
            if any(is_image(entry.name) for entry in visible(root / nested[0])):
                return {}
            raise UserError(
                f"In {root}, {nested[0]}/ could be a split or a class beside "
                f"{some(sorted(set(names) - set(named)))}. "
                f"If it is a split, set data.root={root / nested[0]}; if it is a class, list all in "
                "data.classes."
            )
    splits: dict[int, str] = {}
    for name, split in named.items():
        if splits.setdefault(split, name) != name:
            raise UserError(
                f"In {root}, both {splits[split]}/ and {name}/ name the {SPLIT_NAMES[split]} split. "
                "Leave one out with data.exclude, or call them train/, val/ and test/."
            )
    return splits


def _inner(root: Path, split: str) -> str:
    """Unpacking often leaves train/train/."""
    inside = _folders(root / split)
    doubled = len(inside) == 1 and simplified(inside[0]) in (simplified(split), "images")
    return f"{split}/{inside[0]}/" if doubled and _folders(root / split / inside[0]) else f"{split}/"


def _folders(parent: Path) -> list[str]:
    return [entry.name for entry in visible(parent) if entry.is_dir()]
