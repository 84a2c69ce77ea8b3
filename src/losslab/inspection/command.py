"""Check some losses, print the table and write the plot."""

import textwrap
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from losslab.config.compose import Config
from losslab.errors import UserError
from losslab.inspection.checks import CHECKS, run_checks
from losslab.inspection.curves import plot, trace
from losslab.inspection.subject import make_subjects

MAX_SETTINGS = 200
STYLES = {"ok": "green", "note": "yellow", "FAIL": "bold red"}


def inspect_losses(configs: list[Config], out: Path) -> bool:
    """Whether every loss passed. The plot of those on logits goes to the PNG file `out`."""
    if out.suffix.lower() != ".png":
        raise UserError(f"The plot is a PNG image, so its file should end in .png, not {out}.")
    if (count := len({repr(config["loss"]) for config in configs})) > MAX_SETTINGS:
        raise UserError(
            f"{count} settings are too many for one plot. Inspect at most {MAX_SETTINGS} at a time."
        )
    table = Table(
        "loss", *(textwrap.fill(name, 7, break_long_words=False) for name in CHECKS), box=None, pad_edge=False
    )
    table.columns[0].overflow = "fold"
    remarks, curves, passed = [], [], True
    for subject in make_subjects(configs):
        outcomes = run_checks(subject)
        table.add_row(
            Text(subject.label), *(Text(each.status, STYLES[each.status]) for each in outcomes.values())
        )
        remarks += [
            f"{subject.label}, {name}: {each.detail}" for name, each in outcomes.items() if each.detail
        ]
        passed &= all(each.status != "FAIL" for each in outcomes.values())
        if subject.objective.reads_logits:
            if outcomes["batch of one"].status == "FAIL":
                remarks.append(f"{subject.label} is not plotted, since that takes a batch of one.")
            else:
                curves.append(trace(subject))
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    remarks.append("All checks passed." if passed else "Some checks failed.")
    console.print("\n".join(remarks), soft_wrap=True)
    if curves:
        plot(curves, out)
    console.print(f"Plot: {out}" if curves else "No plot: that takes a loss on logits.", soft_wrap=True)
    return passed
