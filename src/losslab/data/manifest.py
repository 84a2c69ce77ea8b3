"""`data=manifest`: a table of paths and labels, with optional splits and groups."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from losslab.data.files import is_image, walk
from losslab.data.images import Preprocessing
from losslab.data.listing import Entry, Listing, load, location
from losslab.data.names import class_name, splits_named, stem
from losslab.data.selection import Selection
from losslab.data.source import SPLIT_NAMES, TEST, TRAIN, Source
from losslab.data.table import COLUMNS, Columns, read_table, truth
from losslab.errors import UserError
from losslab.phrases import some

TABLE_KEYS = ("manifest", "root", "encoding", *(f"{role}_column" for role in COLUMNS))


def manifest(
    manifest: str | Path | None, root: str | Path | None = None, skip_unreadable: bool = False, **options: Any
) -> Source:
    shape = {key: value for key, value in Selection.among(options)[1].items() if key not in TABLE_KEYS}
    preprocessing = Preprocessing.configured(**shape)
    listing = list_manifest(options | {"manifest": manifest, "root": root})
    return load(listing, preprocessing, skip_unreadable=skip_unreadable)


def list_manifest(options: dict[str, Any]) -> Listing:
    """From the settings of data=manifest."""
    path, selection = location("manifest", options["manifest"]), Selection.among(options)[0]
    root = path.parent if options.get("root") is None else location("root", options["root"])
    chosen = {role: str(name) for role in COLUMNS if (name := options.get(f"{role}_column")) is not None}
    encoding = str(options.get("encoding", "utf-8-sig"))
    table = read_table(path, encoding, chosen, labelled=selection.label_pattern is None)
    if not table.rows:
        raise UserError(f"{path} has a header but no rows.")
    entries: dict[Entry, int] = {}
    splits, files = _splits(table), _files(path, root, [cells["path"] for _, cells in table.rows], selection)
    for (line, cells), file in zip(table.rows, files, strict=True):
        split = splits.get(cells.get("split", "train"))
        if split is None:
            raise UserError(
                f"{path}, line {line}: the split {cells['split']!r} must be train, val or test. True and "
                "False do too, in a column with a name such as is_valid."
            )
        group = class_name(cells["group"]).casefold() if "group" in cells else None
        entries.setdefault(Entry(split, class_name(cells.get("label", "")), file, group), line)
    _refuse_conflicts(path, entries)
    notes = []
    if len(entries) < len(table.rows):
        notes.append(f"Ignored {len(table.rows) - len(entries):,} repeated row(s) of the manifest.")
    if table.unused:
        notes.append(
            f"Ignored the column(s) {some(table.unused)}. If one holds splits or groups (such as "
            "patients), name it with data.split_column or data.group_column."
        )
    return selection.apply(Listing(path, root, list(entries), {}, notes))


def _splits(table: Columns) -> dict[str, int]:
    """What each value of the split column means. For True and False, the column's name tells."""
    values = {cells.get("split", "train") for _, cells in table.rows}
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", table.names.get("split", ""))
    if len(meant := set(splits_named(words).values())) == 1 and None not in map(truth, values):
        (true,) = meant
        return {value: true if truth(value) else TEST if true == TRAIN else TRAIN for value in values}
    return splits_named(values)


def _files(path: Path, root: Path, cells: Sequence[str], selection: Selection) -> list[str]:
    """Each cell's file, which is looked for at any depth if the cells lack suffixes or folders."""
    prefix = f"{root.as_posix()}/"
    names = [
        posixpath.expanduser(posixpath.normpath(cell.replace("\\", "/"))).removeprefix(prefix)
        for cell in cells
    ]
    if all((root / name).is_file() for name in names[:: 1 + len(names) // 50]):
        return names
    endings = defaultdict(list)
    for file in filter(selection.keeps, filter(is_image, walk(root))):
        endings[stem(file)].append(file)
    found = [_file(path, root, name, endings) for name in names]
    if not any(found):
        raise UserError(
            f"None of the {len(names):,} files that {path} names, such as {some(names, 3)}, is in {root} at "
            "any depth. Set data.root to the folder of the images, or data.path_column to the column that "
            "names them."
        )
    return [file or name for file, name in zip(found, names, strict=True)]


def _file(path: Path, root: Path, name: str, endings: Mapping[str, list[str]]) -> str | None:
    if (root / name).is_file():
        return name
    files = endings.get(stem(name), [])
    matches = [
        file
        for file in files
        if f"/{file if is_image(name) else file.rpartition('.')[0]}".endswith(f"/{name}")
    ]
    if len(matches) > 1:
        raise UserError(
            f"{name!r} in {path} could be {some(matches, 3)}. Set data.root to the right folder, or leave "
            "the others out with data.exclude."
        )
    return matches[0] if matches else None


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
