"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from losslab.storage.atomic import atomic_path

_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def as_text(cell: object) -> object:
    """Put an apostrophe before text that would run as a formula.

    Text that starts with an apostrophe gets one too, so that dropping the first always undoes this.
    """
    if not isinstance(cell, str) or _PLAIN_NUMBER.fullmatch(cell):
        return cell
    if cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(tuple("'\t\r")):
        return "'" + cell
    return cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def from_text(cell: str) -> str:
    return cell.removeprefix("'")
