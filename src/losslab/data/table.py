"""Picking named columns out of delimited text, as people and spreadsheets write it."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from losslab.data.names import simplified
from losslab.errors import UserError
from losslab.phrases import some

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # rows, of which those above the header are titles


@dataclass(frozen=True)
class Columns:
    rows: list[tuple[int, dict[str, str]]]  # (line number, {role: cell})
    unused: list[str]  # the names of the other columns


def read_table(
    path: Path, encoding: str, names: Mapping[str, Sequence[str]], required: Sequence[str]
) -> Columns:
    """`names` gives each role's possible column names, best first. Cells are trimmed, never converted."""
    text = _text(path, encoding)
    try:
        for delimiter in DELIMITERS:
            rows = _rows(text, delimiter)
            for _, header in islice(rows, HEADER_WITHIN):
                columns = _columns(path, header, names)
                if all(role in columns for role in required):
                    unused = [name for i, name in enumerate(header) if name and i not in columns.values()]
                    return Columns(list(_body(path, rows, header, columns)), unused)
    except csv.Error as error:
        raise UserError(
            f"{path} is not a valid table: {error}. Look for a quote that is never closed."
        ) from error
    wanted = "; ".join(f"{some(names[role])} (data.{role}_column)" for role in required)
    first = text.strip().partition("\n")[0][:200]
    raise UserError(
        f"{path} needs a header row with a column for each of: {wanted}. It starts with {first!r}."
    )


def _text(path: Path, encoding: str) -> str:
    advice = (
        "Save it as CSV UTF-8, or name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
    )
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is a workbook. Save it as CSV UTF-8.")
    try:
        return path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding} text. {advice}") from error
    except LookupError as error:
        raise UserError(f"data.encoding={encoding} is unknown. Try utf-8-sig, cp1252 or utf-16.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _columns(path: Path, header: list[str], names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    found, columns = [simplified(name) for name in header], {}
    for role, options in names.items():
        if name := next((name for name in map(simplified, options) if name in found), None):
            if found.count(name) > 1:
                raise UserError(f"{path} has two columns called {header[found.index(name)]!r}. Rename one.")
            columns[role] = found.index(name)
    return columns


def _body(
    path: Path, rows: Iterator[tuple[int, list[str]]], header: list[str], columns: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in rows:
        if cells == header:  # where two tables were joined
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}, has more cells than the header: {some(cells)}. "
                "Put quotes around a cell that contains the delimiter."
            )
        cells += [""] * (len(header) - len(cells))
        for index in columns.values():
            if not cells[index]:
                raise UserError(
                    f"{path}, line {line}: {header[index]!r} is empty. Fill it in, or delete the row."
                )
            if "\n" in cells[index]:
                raise UserError(
                    f"{path}, line {line}: {header[index]!r} spans several lines. Check the quotes."
                )
        yield line, {role: cells[index] for role, index in columns.items()}
