"""What all figures share: their look, their labels and how they are saved."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from losslab.phrases import printable
from losslab.records.verdict import Verdict
from losslab.storage.atomic import atomic_path

INK, MUTED, RULE = "#1c2430", "#667085", "#e4e7ec"
FINDING_COLOURS = {
    "better": "#0b7a55",
    "worse": "#c2410c",
    "no difference that matters": "#2154c7",
    "cannot tell": MUTED,
}
_PALETTE = (
    *("#2563eb", "#e69f00", "#009e73", "#d9467a", "#56b4e9", "#8b5cf6", "#d55e00", "#84a321", "#8c564b"),
    *("#00a6b2", "#f2a0c4", "#1e3a8a", "#b8b8b8", "#7f1d1d", "#c4b5fd", "#14532d", "#e6d200", "#a21caf"),
)
_STYLE = {
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": "#98a2b3",
    "axes.labelcolor": MUTED,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.08,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "svg.fonttype": "none",  # the viewer's fonts cover scripts that matplotlib's does not
    "svg.hashsalt": "losslab",
}


@dataclass
class Chart:
    name: str  # the stem of its files
    title: str
    note: str
    figure: Figure

    def write(self, folder: Path) -> list[Path]:
        paths = [folder / f"{self.name}.{suffix}" for suffix in ("png", "svg")]
        # Laying out is the dearest step, so both formats share one.
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self.figure.set_layout_engine(None)
        for path in paths:
            with atomic_path(path) as partial:
                self.figure.savefig(partial, format=path.suffix[1:], metadata={"Date": None})
        return paths


@contextmanager
def drawing() -> Iterator[None]:
    """Figures must be built and written inside this."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def panels(width: float, height: float, columns: int = 1, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), dpi=150, layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def label(text: object, width: int = 28) -> str:
    """A name cut in the middle to fit, since similar names tend to differ at one end."""
    name = printable(text)
    return name if len(name) <= width else f"{name[: width // 2]}…{name[-(width - 1) // 2 :]}"


def class_labels(classes: Sequence[str], chosen: Sequence[int], width: int = 18) -> list[str]:
    """The chosen classes' names, with their numbers where a PNG may lack the letters."""
    numbered = not all(classes[i].isascii() for i in chosen)
    return [f"{i} " * numbered + label(classes[i], width) for i in chosen]


def loss_colours(verdict: Verdict) -> dict[str, str]:
    rivals = sorted(found.choice for found in verdict.standings if found.choice != verdict.baseline)
    return {verdict.baseline: INK, **dict(zip(rivals, cycle(_PALETTE)))}


def legend(figure: Figure, entries: Sequence[tuple[str, Artist]], title: str | None = None) -> None:
    # Before 3.10, matplotlib drops a label that starts with an underscore; the space keeps it.
    figure.legend(
        [handle for _, handle in entries],
        [f" {label(name, 24)}" for name, _ in entries],
        loc="outside right upper",
        title=title,
        ncols=1 + (len(entries) - 1) // 16,
        fontsize=9,
        labelspacing=0.35,
        handletextpad=0.3,
    )
