"""`data=folder`: one folder per class, with or without train/, val/ and test/ above them."""

from pathlib import Path

from losslab.data.files import is_image, visible, walk
from losslab.data.listing import Entry, Listing, load, location, preprocessing_for
from losslab.data.names import class_name, splits_named
from losslab.data.source import SPLIT_NAMES, TRAIN, Source
from losslab.errors import UserError
from losslab.phrases import some

LAYOUT = "Expected <class>/<images>, or train/<class>/<images> with optional val/ and test/ beside it."


def folder(
    root: str | Path | None,
    image_size: int = 224,
    channels: int = 3,
    margin: int | None = None,
    skip_unreadable: bool = False,
) -> Source:
    preprocessing = preprocessing_for(image_size, channels, margin)
    return load(list_folder(location("root", root)), preprocessing, skip_unreadable=skip_unreadable)


def list_folder(root: Path) -> Listing:
    entries: list[Entry] = []
    empty, strays, others = [], [], []
    splits = split_folders(root)
    for split, prefix in ({s: f"{name}/" for s, name in splits.items()} or {TRAIN: ""}).items():
        for child in visible(root / prefix):
            path, label = prefix + child.name, class_name(child.name)
            if not child.is_dir():
                if is_image(path):
                    strays.append(path)
                continue
            before = len(entries)
            for name in walk(root / path):
                if is_image(name):
                    entries.append(Entry(split, label, f"{path}/{name}"))
                else:
                    others.append(f"{path}/{name}")
            if len(entries) == before:
                empty.append(path)
    if not entries:
        hint = " For images without class folders, use data=manifest." if strays else ""
        raise UserError(f"{root} has no class folders with images in them. {LAYOUT}{hint}")

    ignored = {
        "folder(s) beside the splits": [
            name for name in _folders(root) if splits and name not in splits.values()
        ],
        "folder(s) without images": empty,
        "image(s) outside any class folder": strays,
        "file(s) that are not images": others,
    }
    notes = [f"Ignored {len(names):,} {what}: {some(names, 3)}." for what, names in ignored.items() if names]
    return Listing(root, root, entries, notes)


def split_folders(root: Path) -> dict[int, str]:
    """{split: folder name}, or nothing where the top folders are classes (one may be called `train`)."""
    names = _folders(root)
    named = splits_named(names)
    nested = [name for name in named if _folders(root / name)]
    if len(named) < len(names):
        if not nested:
            return {}
        if len(named) == 1:
            if any(is_image(entry.name) for entry in visible(root / nested[0])):
                return {}
            raise UserError(
                f"In {root}, {nested[0]}/ could be a split or a class beside "
                f"{some(sorted(set(names) - set(named)))}. "
                f"If it is a split, set data.root={root / nested[0]}; if it is a class, rename it."
            )
    splits: dict[int, str] = {}
    for name, split in named.items():
        if splits.setdefault(split, name) != name:
            raise UserError(
                f"In {root}, both {splits[split]}/ and {name}/ name the {SPLIT_NAMES[split]} split. "
                "Keep one, or call them train/, val/ and test/."
            )
    return splits


def _folders(parent: Path) -> list[str]:
    return [entry.name for entry in visible(parent) if entry.is_dir()]
