"""A table, and its Markdown, CSV and LaTeX forms. In each, text stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from losslab.phrases import printable
from losslab.scoreboard import merit
from losslab.storage.atomic import write_text
from losslab.storage.tables import write_csv

Plain = str | int | float | None


@dataclass(frozen=True)
class Spread:
    """A mean over seeds with their standard deviation, which one seed does not have."""

    mean: float | None
    sd: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread":
        defined = [value for value in values if value is not None]
        return cls(fmean(defined) if defined else None, stdev(defined) if len(defined) > 1 else None)


Cell = Plain | Spread


@dataclass
class Table:
    name: str  # the stem of its files
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]
    formats: dict[str, str] | None = None  # by column, where four decimals do not suit

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.header))]

    @property
    def best(self) -> set[tuple[int, int]]:
        """The row and column of the best mean under each metric, and of any that read the same."""
        found, shown = set(), self.shown()
        for column, name in enumerate(self.header):
            means = [getattr(row[column], "mean", None) for row in self.rows]
            if len(means) - means.count(None) > 1:
                top = shown[means.index(max(means, key=lambda mean: merit(name, mean)))][column].split()[0]
                found |= {
                    (row, column) for row, cells in enumerate(shown) if cells[column].split()[:1] == [top]
                }
        return found

    def shown(self) -> list[list[str]]:
        """The rows, rounded for reading."""
        specs = [(self.formats or {}).get(name, ".4f") for name in self.header]
        return [list(map(_shown, row, specs)) for row in self.rows]

    def plain(self) -> tuple[list[str], list[list[Plain]]]:
        """The header and rows at full precision, with each standard deviation in a column of its own."""
        header = []
        for name, cell in zip(self.header, self.rows[0] if self.rows else self.header, strict=True):
            header += [name, f"{name} sd"] if isinstance(cell, Spread) else [name]
        return header, [[part for cell in row for part in _parts(cell)] for row in self.rows]

    def write(self, folder: Path) -> list[Path]:
        paths = [folder / f"{self.name}.{suffix}" for suffix in ("csv", "md", "tex")]
        write_csv(paths[0], *self.plain())
        write_text(paths[1], to_markdown(self))
        write_text(paths[2], to_latex(self))
        return paths


def _parts(cell: Cell) -> tuple[Plain, ...]:
    return (cell.mean, cell.sd) if isinstance(cell, Spread) else (cell,)


def _shown(cell: Cell, spec: str) -> str:
    if isinstance(cell, Spread):
        return " ± ".join(format(part, spec) for part in _parts(cell) if part is not None)
    if isinstance(cell, float):
        return format(cell, spec)
    return "" if cell is None else printable(cell)


# An underscore between two letters is no emphasis, and is common in names.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after \\ they would be its arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)


def to_markdown(table: Table) -> str:
    header, *rows = (
        [_MARKDOWN.sub(r"\\\g<0>", cell) for cell in row]
        for row in (map(printable, table.header), *table.shown())
    )
    for row, column in table.best:
        rows[row][column] = f"**{rows[row][column]}**"
    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def to_latex(table: Table) -> str:
    """A tabular for the booktabs package."""
    cells = [
        [re.sub("-(?=-)", "-{}", cell.translate(_LATEX)) for cell in row]
        for row in (map(printable, table.header), *table.shown())
    ]
    for row, column in table.best:
        cells[1 + row][column] = rf"\textbf{{{cells[1 + row][column]}}}"
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
