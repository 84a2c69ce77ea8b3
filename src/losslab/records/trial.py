"""A trial's record: result.json, with history.csv and config.yaml beside it."""

import csv
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from traceback import format_exception
from typing import Any, Literal

import yaml
from pydantic import FiniteFloat, NonNegativeInt

from losslab.errors import expected
from losslab.records.files import (
    CONFIG,
    FORMAT,
    HISTORY,
    MODEL,
    RESULT,
    DamagedError,
    read_versioned,
    reading,
    typed,
)
from losslab.scoreboard import METRICS
from losslab.storage.atomic import write_json, write_text
from losslab.storage.tables import write_csv

Scores = dict[str, FiniteFloat | None]  # None where a metric is undefined


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(expected(error) or f"{type(error).__name__}: {error}", "".join(format_exception(error)))


@dataclass(frozen=True)
class Epoch:
    """One row of history.csv. Epochs count from 1."""

    epoch: int
    train_loss: float
    val: Scores
    lr: float | None = None
    train_seconds: float = 0.0
    val_seconds: float = 0.0

    def row(self) -> dict[str, float | None]:
        return (
            {"epoch": self.epoch, "lr": self.lr, "train_loss": self.train_loss}
            | {f"val_{key}": value for key, value in self.val.items()}
            | {"train_seconds": self.train_seconds, "val_seconds": self.val_seconds}
        )


@dataclass
class Trial:
    """docs/trials.md explains each field. A trial that is planned and has no folder yet is `missing`."""

    folder: Path
    status: Literal["running", "finished", "failed", "interrupted", "missing"]
    seed: int
    settings: dict[str, Any]
    identity: dict[str, Any]
    format: int = FORMAT
    id: str = ""
    fold: int | None = None
    source: str | None = None
    stopped: bool = False
    error: Failure | None = None
    val: Scores | None = None
    test: Scores | None = None
    untrained: Scores | None = None
    epochs: NonNegativeInt = 0
    best_epoch: int | None = None
    classifier: Literal["trained", "fitted"] | None = None
    temperature: float | None = None
    samples: dict[str, NonNegativeInt] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    class_counts: list[NonNegativeInt] = field(default_factory=list)
    timings: dict[str, FiniteFloat] = field(default_factory=dict)
    device: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    run_id: str | None = None
    rerun: str | None = None
    command: list[str] = field(default_factory=list)
    sizes: dict[str, NonNegativeInt] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.settings.get("loss.name"), str):
            raise ValueError("its settings name no loss")
        if self.select not in METRICS:
            raise ValueError(f"select={self.select} is not a metric")
        if self.status == "finished" and (self.val is None or self.test is None):
            raise ValueError("it is finished but has no scores")

    @property
    def loss(self) -> str:
        return self.settings["loss.name"]

    @property
    def select(self) -> str:
        return self.settings.get("select", "f1")

    @property
    def state(self) -> str:
        return "stopped" if self.stopped and self.status == "interrupted" else self.status

    @property
    def settled(self) -> bool:
        """Whether the trial has had its chance. The others are still to come."""
        return self.state in ("finished", "failed", "stopped")

    def score(self, split: Literal["val", "test"], metric: str) -> float | None:
        """A finished trial's score. The best-so-far of any other is not a result."""
        return getattr(self, split).get(metric) if self.status == "finished" else None

    @cached_property
    def history(self) -> list[Epoch]:
        """The file is written before result.json, so after a kill it may have a row too many."""
        if not self.epochs:
            return []
        with reading(path := self.folder / HISTORY):
            text = path.read_text(encoding="utf-8-sig")
            rows = list(csv.DictReader(text.splitlines()))
            if len(rows) < self.epochs or not text.endswith("\n"):
                raise ValueError(f"it lacks some of the trial's {self.epochs} epochs")
            return [_epoch(row) for row in rows[: self.epochs]]

    @cached_property
    def config(self) -> dict[str, Any]:
        with reading(path := self.folder / CONFIG):
            return typed(dict[str, Any], yaml.safe_load(path.read_bytes()))

    def place_of(self, key: str) -> Path | None:
        """The path in `data.<key>`. A relative one, as format 1 has, is looked for above the trial too."""
        if not isinstance(typed_in := self.config.get("data", {}).get(key), str):
            return None
        places = [start / Path(typed_in).expanduser() for start in (*self.folder.resolve().parents, Path())]
        return next((place for place in places if place.exists()), places[-1])

    def check_whole(self) -> None:
        """Raise DamagedError for a file that was cut short. A model may be absent: it was pruned."""
        for name, size in self.sizes.items():
            path = self.folder / name
            with reading(path):
                if (name != MODEL or path.exists()) and path.stat().st_size < size:
                    raise DamagedError(path, f"it has {path.stat().st_size:,} of its {size:,} bytes")
        if self.status != "finished":
            self.history  # noqa: B018 (reading it is the check)


def _epoch(row: dict[str, str]) -> Epoch:
    cells = {name: cell or None for name, cell in row.items()}
    val = {key: cells.get(f"val_{key}") for key in METRICS}
    return typed(Epoch, cells | {"val": val})


def read_trial(folder: Path) -> Trial | None:
    """None if the trial has not begun."""
    if not (path := folder / RESULT).exists():
        return None
    with reading(path):
        return typed(Trial, read_versioned(path) | {"folder": folder})


def write_trial(trial: Trial) -> None:
    content = asdict(trial)
    del content["folder"]
    write_json(trial.folder / RESULT, {"format": trial.format} | content)


def write_history(folder: Path, history: list[Epoch]) -> None:
    write_csv(folder / HISTORY, list(history[0].row()), (epoch.row().values() for epoch in history))


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False))
