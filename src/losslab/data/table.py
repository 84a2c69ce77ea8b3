"""Picking columns out of a table of labels, as people, spreadsheets and pandas write it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from losslab.data.files import is_image
from losslab.data.names import simplified
from losslab.errors import UserError
from losslab.phrases import some

COLUMNS = {
    "path": (
        "path",
        "file_path",
        "image_path",
        "file_name",
        "file",
        "image",
        "image_name",
        "image_id",
        "img",
        "id",
    ),
    "label": ("label", "class", "class_name", "labels", "category"),
    "split": ("split", "subset", "partition"),
    "group": ("group", "group_id"),
}
WORKBOOKS, FRAMES = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq", ".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *FRAMES)
DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # rows, of which those above the header are titles
Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass(frozen=True)
class Columns:
    rows: list[tuple[int, dict[str, str]]]  # (line number, {role: cell})
    names: dict[str, str]  # of each role's column
    unused: list[str]  # the names of the other columns


def truth(cell: str) -> bool | None:
    """None for anything but a spelling of 0 or 1."""
    with suppress(ValueError):
        return {0: False, 1: True}.get(float(cell.replace(",", ".")))  # type: ignore[call-overload]
    return {"false": False, "no": False, "true": True, "yes": True}.get(cell.lower())


def read_table(path: Path, encoding: str, chosen: Mapping[str, str], *, labelled: bool = True) -> Columns:
    """`chosen` names the columns of some roles. Cells are trimmed, never converted."""
    names = COLUMNS | {role: (name,) for role, name in chosen.items()}
    widest: list[str] = []
    for rows in _readings(path, encoding):
        for _, header in islice(rows, HEADER_WITHIN):
            widest = max(widest, header, key=lambda cells: sum(map(bool, cells)))
            columns = _columns(path, header, names)
            if not columns.keys() >= {"path", *chosen} or (labelled and sum(map(bool, header)) < 2):
                continue
            body = [row for row in rows if row[1] != header]  # which recurs where two tables were joined
            others = [index for index, name in enumerate(header) if name and index not in columns.values()]
            flags = _flags(body, others) if labelled and "label" not in columns else []
            if "label" in columns or len(flags) > 1 or not labelled:
                found = [(line, _cells(path, line, cells, header, columns, flags)) for line, cells in body]
                unused = [header[index] for index in others if index not in flags]
                return Columns(found, {role: header[index] for role, index in columns.items()}, unused)
            widest = header
    found_roles = _columns(path, widest, names)
    lacking = [
        role for role in dict.fromkeys(["path", *["label"] * labelled, *chosen]) if role not in found_roles
    ]
    wanted = "; ".join(f"{some(names[role], 3)} (data.{role}_column)" for role in lacking)
    raise UserError(
        f"{path} needs a header row with a column for each of: {wanted}. It has {some(widest, 30)}."
    )


def read_plain(path: Path) -> dict[str, list[str]]:
    """Every column, under its name in the first row."""
    for rows in _readings(path, "utf-8-sig"):
        if len(header := next(rows, (0, []))[1]) > 1:
            body = [cells for _, cells in rows if len(cells) == len(header)]
            return {name: [cells[index] for cells in body] for index, name in enumerate(header)}
    return {}


def _readings(path: Path, encoding: str) -> Iterator[Iterator[Row]]:
    """The ways in which the file may divide into rows and cells."""
    if path.suffix.lower() == ".npz":
        raise UserError(f"{path} holds arrays. To read it: data=npz data.root={path}")
    if path.suffix.lower() in (*WORKBOOKS, *FRAMES):
        yield from map(_headed, _frames(path, encoding))
        return
    text = _text(path, encoding)
    yield from (_headed(_delimited(path, text, delimiter)) for delimiter in DELIMITERS)
    yield _headed(_spaced(text))


def _headed(rows: Iterable[Row]) -> Iterator[Row]:
    """Without empty rows. A table that starts with an image gets a header: path, label, 3, 4..."""
    filled = (
        (line, cells) for line, row in rows if any(cells := [cell.replace("\0", "").strip() for cell in row])
    )
    for line, cells in filled:
        if len(cells) > 1 and any(map(is_image, cells)):
            header, file = (
                [str(number + 1) for number in range(len(cells))],
                list(map(is_image, cells)).index(True),
            )
            header[file], header[int(not file)] = "path", "label"
            yield 0, header
        yield from chain([(line, cells)], filled)


def _text(path: Path, encoding: str) -> str:
    advice = (
        "Save it as CSV UTF-8, or name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
    )
    try:
        return path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding} text. {advice}") from error
    except LookupError as error:
        raise UserError(f"data.encoding={encoding} is unknown. Try utf-8-sig, cp1252 or utf-16.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _delimited(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise UserError(
            f"{path} is not a valid table: {error}. Look for a quote that is never closed."
        ) from error


def _spaced(text: str) -> Iterator[Row]:
    """A path, which may hold spaces, and then columns. Words with one space between them stay together."""
    for line, content in enumerate(text.splitlines(), 1):
        words = re.split(r"(\s+)", content.strip())
        end = next((index for index, word in enumerate(words) if is_image(word)), None)
        if end is None:
            yield line, content.split()
        else:
            rest = "".join(words[end + 2 :])
            yield line, ["".join(words[: end + 1]), *re.split(r"\s\s+|\t|(?<=\d) (?=[-\d])", rest)]


def _frames(path: Path, encoding: str) -> list[list[Row]]:
    import pandas as pd

    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOKS:
            sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
            return [list(enumerate(map(_texts, sheet.values.tolist()), 1)) for sheet in sheets.values()]
        if suffix in (".parquet", ".pq"):
            frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
            frame = frame.reset_index() if frame.index.name else frame
        else:
            text = io.StringIO(_text(path, encoding))
            frame = pd.read_json(
                text, lines=suffix != ".json", dtype=False, convert_dates=False, precise_float=True
            )
    except UserError:
        raise
    except Exception as error:  # each format's engine has errors of its own
        raise UserError(f"Cannot read {path}: {error}. Mend it, or save it as CSV UTF-8.") from error
    rows = frame.astype(object).where(frame.notna(), "").values.tolist()
    if rows and any(
        isinstance(cell, bytes) or (isinstance(cell, dict) and cell.get("bytes")) for cell in rows[0]
    ):
        raise UserError(
            f"{path} holds the images themselves. To read it, with Hugging Face's datasets: data=dataset "
            f"'+data.train={{_target_:datasets.load_dataset,path:parquet,data_files:{path},split:train}}'"
        )
    return [list(enumerate(map(_texts, [list(frame.columns), *rows])))]


def _texts(cells: Sequence[Any]) -> list[str]:
    """A list becomes lines, which only a list of one can pass for a label."""
    return [
        "\n".join(map(str, cell)) if hasattr(cell, "__len__") and not isinstance(cell, str) else str(cell)
        for cell in cells
    ]


def _columns(path: Path, header: list[str], names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    found, columns = [simplified(name) for name in header], {}
    for role, options in names.items():
        if name := next((name for name in map(simplified, options) if name in found), None):
            if found.count(name) > 1:
                raise UserError(f"{path} has two columns called {header[found.index(name)]!r}. Rename one.")
            columns[role] = found.index(name)
    return columns


def _flags(body: Sequence[Row], candidates: Sequence[int]) -> list[int]:
    """The columns of 0 and 1, in which a few cells may be amiss."""
    filled = {
        index: Counter(cells[index] for _, cells in body if any(cells[index : index + 1]))
        for index in candidates
    }
    return [
        index
        for index, cells in filled.items()
        if sum(count for cell, count in cells.items() if truth(cell) is None) <= cells.total() / 5
    ]


def _cells(
    path: Path, line: int, cells: list[str], header: list[str], columns: dict[str, int], flags: list[int]
) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise UserError(
            f"{path}, line {line}, has more cells than the header: {some(cells)}. "
            "Put quotes around a cell that contains the delimiter."
        )
    cells = cells + [""] * (len(header) - len(cells))
    for index in columns.values():
        if not cells[index]:
            raise UserError(
                f"{path}, line {line}: {header[index]!r} is empty. Fill it in, or delete the row."
            )
        if "\n" in cells[index]:
            raise UserError(
                f"{path}, line {line}: {header[index]!r} spans several lines or values. Check the quotes."
            )
    found = {role: cells[index] for role, index in columns.items()}
    if flags:
        if odd := [index for index in flags if cells[index] and truth(cells[index]) is None]:
            raise UserError(
                f"{path}, line {line}: {header[odd[0]]!r} is {cells[odd[0]]!r}, and should be 0 or 1."
            )
        marked = [header[index] for index in flags if truth(cells[index])]
        if len(marked) != 1:
            raise UserError(
                f"{path}, line {line}: {found['path']} has a 1 under {some(marked) or 'no class'}, but an "
                "image has one class. Mend the row, or name the column of labels with data.label_column."
            )
        found["label"] = marked[0]
    return found
