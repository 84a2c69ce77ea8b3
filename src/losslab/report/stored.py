"""Reading what trials and sweeps store. A file that cannot be read is listed, and costs only itself."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, FiniteFloat, NonNegativeInt, TypeAdapter, ValidationError

from losslab.errors import UserError
from losslab.scoreboard import METRICS
from losslab.storage.version import FORMAT

T = TypeVar("T")
Scores = dict[str, FiniteFloat | None]
Shares = list[Annotated[float, Field(ge=0, le=1.001)] | None]


@dataclass
class Failure:
    message: str
    traceback: str | None = None


@dataclass
class Trial:
    """One result.json, or a sweep's plan for a trial that has none yet."""

    folder: Path
    status: Literal["running", "finished", "failed", "interrupted", "missing"]
    seed: int
    settings: dict[str, Any]
    identity: dict[str, Any]
    stopped: bool = False
    val: Scores | None = None
    test: Scores | None = None
    samples: dict[str, NonNegativeInt] | None = None
    classes: list[str] | None = None
    class_counts: list[NonNegativeInt] | None = None
    epochs: int | None = None
    classifier: str | None = None
    timings: Scores | None = None
    device: str | None = None
    error: Failure | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.settings.get("loss.name"), str):
            raise ValueError("its settings name no loss")
        if self.settings.get("select", "f1") not in METRICS:
            raise ValueError(f"select={self.settings['select']} is not a metric")
        if self.status == "finished" and (self.val is None or self.test is None):
            raise ValueError("it is finished but has no scores")

    @property
    def state(self) -> str:
        return "stopped" if self.stopped and self.status == "interrupted" else self.status

    @property
    def settled(self) -> bool:
        """Whether the trial has had its chance. The others are still to come."""
        return self.state in ("finished", "failed", "stopped")

    def score(self, split: Literal["val", "test"], metric: str) -> float | None:
        """A finished trial's score. The best-so-far of any other is not a result."""
        scores = getattr(self, split)
        return scores.get(metric) if self.status == "finished" else None


@dataclass
class Bins:
    confidence: Shares
    accuracy: Shares
    count: list[NonNegativeInt | None]

    def __post_init__(self) -> None:
        if not len(self.confidence) == len(self.accuracy) == len(self.count):
            raise ValueError("its reliability columns differ in length")


@dataclass
class PerClass:
    precision: Shares
    recall: Shares
    f1: Shares
    support: list[NonNegativeInt]


@dataclass
class Details:
    """One details.json: the test split, class by class."""

    per_class: PerClass
    confusion: list[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]]
    reliability: dict[str, Bins | None]


@dataclass
class Study:
    """The trials of one folder, and what was wrong with each file that had to be left out."""

    folder: Path
    trials: list[Trial] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)

    def read(self, path: Path, parse: Callable[[Path], T]) -> T | None:
        try:
            return parse(path)
        except ValidationError as error:
            first = error.errors()[0]
            self.unreadable[path] = f"{'.'.join(map(str, first['loc'])) or 'content'}: {first['msg']}"
        except OSError as error:
            self.unreadable[path] = error.strerror or str(error)
        except (json.JSONDecodeError, UnicodeError, csv.Error) as error:
            self.unreadable[path] = f"it is damaged ({error})"
        except ValueError as error:
            self.unreadable[path] = str(error)
        return None

    def history(self, trial: Trial) -> dict[str, dict[int, float]]:
        """The defined values of history.csv, by column and epoch."""
        return self.read(trial.folder / "history.csv", _parse_history) or {}

    def details(self, trial: Trial, num_classes: int) -> Details | None:
        return self.read(trial.folder / "details.json", lambda path: _parse_details(path, num_classes))


def read_study(folder: Path) -> Study:
    """Read the trials directly inside `folder`, or `folder` itself if it is one."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the output_dir of a run or a sweep.")
    study = Study(folder)
    results = sorted(folder.glob("[!.]*/result.json")) or list(folder.glob("result.json"))
    study.trials += filter(None, (study.read(path, _parse_result) for path in results))

    seen = {path.parent for path in results}
    for plan in sorted(folder.glob(".plans/[!.]*.json")):
        for trial in study.read(plan, _parse_plan) or []:
            if trial.folder not in seen:
                seen.add(trial.folder)
                study.trials.append(trial)

    if not study.trials and not study.unreadable:
        deeper = sorted({str(path.parents[1]) for path in folder.glob("[!.]*/[!.]*/result.json")})
        hint = f"Try {' or '.join(deeper[:5])}." if deeper else "Give the output_dir of a run or a sweep."
        raise UserError(f"{folder} holds no trials. {hint}")
    return study


@dataclass
class _Planned:
    folder: str
    settings: dict[str, Any]
    identity: dict[str, Any]


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _versioned(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    found = content.get("format") if isinstance(content, dict) else None
    if found != FORMAT:
        advice = "; upgrade losslab" if isinstance(found, int) and found > FORMAT else ""
        raise ValueError(f"its format is {found}, and this losslab reads format {FORMAT}{advice}")
    return content


def _parse_result(path: Path) -> Trial:
    return _adapter(Trial).validate_python({**_versioned(path), "folder": path.parent})


def _parse_plan(path: Path) -> list[Trial]:
    planned = _adapter(list[_Planned]).validate_python(_versioned(path).get("trials"))
    return [
        _adapter(Trial).validate_python(
            vars(entry)
            | {
                "folder": path.parents[1] / entry.folder,
                "status": "missing",
                "seed": entry.settings.get("seed"),
            }
        )
        for entry in planned
    ]


def _parse_history(path: Path) -> dict[str, dict[int, float]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    columns: dict[str, dict[int, float]] = {}
    for row in _adapter(list[dict[str, float]]).validate_python(rows):
        epoch = _adapter(int).validate_python(row.get("epoch"))
        for name, value in row.items():
            columns.setdefault(name, {})[epoch] = value
    return columns


def _parse_details(path: Path, num_classes: int) -> Details:
    details = _adapter(Details).validate_json(path.read_bytes())
    lengths = {len(column) for column in vars(details.per_class).values()}
    if lengths != {num_classes} or any(max(cell[:2]) >= num_classes for cell in details.confusion):
        raise ValueError(f"it does not describe the trial's {num_classes} classes")
    return details
