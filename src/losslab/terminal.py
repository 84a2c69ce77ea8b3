"""Progress bars and tables."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from losslab.records.ranking import learnt
from losslab.records.trial import Trial
from losslab.scoreboard import METRICS

# No markup: names of classes, files and runs are printed as they are.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False)


SHOWN = ("f1", "accuracy", "balanced_accuracy", "auroc", "nll", "ece", "nmi", "recall@1")


class Bar:
    """Epochs done out of a total, with the time left. Where there is no terminal, `say` alone shows."""

    def __init__(self, total: float, done: float = 0) -> None:
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
        left = TextColumn("{task.fields[left]}")
        self._progress = Progress(
            *columns,
            left,
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._task = self._progress.add_task("", total=total, completed=int(done), left="")
        self.total, self.done = total, done
        self._first: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if console.is_terminal:
            self._progress.stop()

    def move(self, done: float, description: str) -> None:
        self.done, self._first = done, self._first or (time.monotonic(), done)
        self._progress.update(
            self._task, completed=done, total=self.total, description=description, left=self.left
        )

    @property
    def left(self) -> str:
        if self._first is None or not self._first[1] < self.done < self.total:
            return ""
        pace = (time.monotonic() - self._first[0]) / (self.done - self._first[1])
        return f"{timedelta(seconds=round(pace * (self.total - self.done)))} left"


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, text_columns: int = 1) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if console.is_terminal else 200
    Console(markup=False, highlight=False, emoji=False, force_jupyter=False, width=width).print(table)


def print_scores(columns: Mapping[str, Mapping[str, float | None]], metrics: Iterable[str] = METRICS) -> None:
    print_table(
        ["metric", *columns],
        [[key, *(number(each.get(key)) for each in columns.values())] for key in metrics],
    )


def print_result(trial: Trial) -> None:
    print_scores(
        {"validation": trial.val or {}, "test": trial.test or {}}, dict.fromkeys([trial.select, *SHOWN])
    )
    console.print(f"All {len(METRICS)} metrics are in result.json.")
    if not learnt([trial]):
        console.print(
            "This run did not learn: on validation data it is level with guessing, or with its untrained "
            "network."
        )
    console.print(f"Epoch {trial.best_epoch} of {trial.epochs} was chosen by validation {trial.select}.")
    if trial.epochs < trial.settings["trainer.max_epochs"]:
        console.print(f"Training stopped early, before epoch {trial.settings['trainer.max_epochs']}.")
    if trial.classifier == "fitted":
        console.print("This loss trains no classifier, so one was fitted on the training embeddings.")
    console.print(f"Trial folder: {short(trial.folder)}")


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
