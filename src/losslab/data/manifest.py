"""`data=manifest`: a table of paths and labels, with optional splits and groups."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from losslab.data.listing import Entry, Listing, load, location, preprocessing_for
from losslab.data.names import class_name, splits_named
from losslab.data.source import SPLIT_NAMES, Source
from losslab.data.table import read_table
from losslab.errors import UserError
from losslab.phrases import some

COLUMNS = {
    "path": ("path", "file_path", "image_path", "file_name", "file", "image"),
    "label": ("label", "class", "class_name", "labels", "category"),
    "split": ("split", "subset", "partition"),
    "group": ("group", "group_id"),
}


def manifest(
    manifest: str | Path | None,
    root: str | Path | None = None,
    encoding: str = "utf-8-sig",
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    image_size: int = 224,
    channels: int = 3,
    margin: int | None = None,
    skip_unreadable: bool = False,
) -> Source:
    preprocessing = preprocessing_for(image_size, channels, margin)
    names = dict(zip(COLUMNS, (path_column, label_column, split_column, group_column), strict=True))
    listing = list_as_configured(manifest, root, encoding, names)
    return load(listing, preprocessing, skip_unreadable=skip_unreadable)


def list_as_configured(
    manifest: str | Path | None, root: str | Path | None, encoding: str, columns: Mapping[str, str | None]
) -> Listing:
    return list_manifest(
        location("manifest", manifest),
        root=None if root is None else location("root", root),
        encoding=str(encoding),
        columns={role: str(name) for role, name in columns.items() if name is not None},
    )


def list_manifest(
    path: Path,
    *,
    root: Path | None = None,
    encoding: str = "utf-8-sig",
    columns: Mapping[str, str] | None = None,
) -> Listing:
    root, chosen = root or path.parent, {role: (name,) for role, name in (columns or {}).items()}
    table = read_table(
        path, encoding, COLUMNS | chosen, required=list(dict.fromkeys(["path", "label", *chosen]))
    )
    if not table.rows:
        raise UserError(f"{path} has a header but no rows.")

    entries: dict[Entry, int] = {}
    splits = splits_named({cells.get("split", "train") for _, cells in table.rows})
    prefix = f"{root.as_posix()}/"
    for line, cells in table.rows:
        split = splits.get(cells.get("split", "train"))
        if split is None:
            raise UserError(f"{path}, line {line}: the split {cells['split']!r} must be train, val or test.")
        file = posixpath.expanduser(posixpath.normpath(cells["path"].replace("\\", "/"))).removeprefix(prefix)
        group = class_name(cells["group"]).casefold() if "group" in cells else None
        entries.setdefault(Entry(split, class_name(cells["label"]), file, group), line)
    _refuse_conflicts(path, entries)

    notes = []
    if len(entries) < len(table.rows):
        notes.append(f"Ignored {len(table.rows) - len(entries):,} repeated row(s) of the manifest.")
    if table.unused:
        notes.append(
            f"Ignored the column(s) {some(table.unused)}. If one holds splits or groups (such as "
            "patients), name it with data.split_column or data.group_column."
        )
    return Listing(path, root, list(entries), notes)


def _refuse_conflicts(path: Path, line_of: dict[Entry, int]) -> None:
    by_file: dict[str, Entry] = {}
    by_group: dict[str, Entry] = {}
    for entry, line in line_of.items():
        if (first := by_file.setdefault(entry.id, entry)).label != entry.label:
            raise UserError(
                f"{path} labels {entry.id} as {first.label!r} on line {line_of[first]} and as "
                f"{entry.label!r} on line {line}. An image has one label."
            )
        if (
            entry.group is not None
            and (first := by_group.setdefault(entry.group, entry)).split != entry.split
        ):
            raise UserError(
                f"{path} puts the group {entry.group!r} in {SPLIT_NAMES[first.split]} on line "
                f"{line_of[first]} and in {SPLIT_NAMES[entry.split]} on line {line}. Keep each group in one "
                "split, or delete the split column to have the splits drawn."
            )
