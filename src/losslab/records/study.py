"""The trials of one folder. A file that cannot be read is listed, and costs only itself."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from losslab.errors import UserError
from losslab.records.files import FORMAT, RESULT, UnreadableError, read_versioned, reading, typed
from losslab.records.groups import varying
from losslab.records.ranking import winning_trials
from losslab.records.trial import Trial, read_trial
from losslab.scoreboard import METRICS
from losslab.storage.atomic import write_json

if TYPE_CHECKING:
    import pandas as pd

PLANS = ".plans"


@dataclass
class Study:
    folder: Path
    trials: list[Trial] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)  # the files that were left out, and why

    @contextmanager
    def skipping_unreadable(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self.unreadable[error.path] = error.reason

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each trial. Of the settings, those that differ between trials come first."""
        import pandas as pd

        winners = {trial.folder for trial in winning_trials(self.trials)}
        first = dict.fromkeys(["loss.name", "seed", *varying([trial.settings for trial in self.trials])])
        return pd.DataFrame(
            {"id": trial.id, "status": trial.state}
            | {key: trial.settings.get(key) for key in first}
            | {f"{split}/{key}": trial.score(split, key) for split in ("val", "test") for key in METRICS}
            | {"winner": trial.folder in winners, "epochs": trial.epochs, "best_epoch": trial.best_epoch}
            | {"seconds": trial.timings.get("total"), "folder": str(trial.folder)}
            | trial.settings
            for trial in self.trials
        )

    def __repr__(self) -> str:
        return f"<Study of {len(self.trials):,} trials in {self.folder}>"


def read_study(folder: Path) -> Study:
    """Read the trials directly inside `folder`, or `folder` itself if it is one."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the output_dir of a run or a sweep.")
    study = Study(folder)
    begun = [path.parent for path in sorted(folder.glob(f"[!.]*/{RESULT}")) or folder.glob(RESULT)]
    for each in begun:
        with study.skipping_unreadable():
            study.trials += filter(None, [read_trial(each)])

    seen = set(begun)
    for plan in sorted(folder.glob(f"{PLANS}/[!.]*.json")):
        with study.skipping_unreadable():
            for trial in _read_plan(plan):
                if trial.folder not in seen:
                    seen.add(trial.folder)
                    study.trials.append(trial)

    if not study.trials and not study.unreadable:
        deeper = sorted({str(path.parents[1]) for path in folder.glob(f"[!.]*/[!.]*/{RESULT}")})
        hint = f"Try {' or '.join(deeper[:5])}." if deeper else "Give the output_dir of a run or a sweep."
        raise UserError(f"{folder} holds no trials. {hint}")
    return study


@dataclass
class _Planned:
    folder: str
    settings: dict[str, Any]
    identity: dict[str, Any]
    source: str | None = None


def write_plan(folder: Path, name: str, trials: Iterable[Trial]) -> None:
    """So that a report can tell which trials are missing."""
    planned = [vars(_Planned(each.folder.name, each.settings, each.identity, each.source)) for each in trials]
    write_json(folder / PLANS / f"{name}.json", {"format": FORMAT, "trials": planned})


def _read_plan(path: Path) -> list[Trial]:
    with reading(path):
        return [
            typed(
                Trial,
                vars(entry)
                | {"folder": path.parents[1] / entry.folder, "id": entry.folder.rpartition("-")[2]}
                | {"status": "missing", "seed": entry.settings.get("seed")},
            )
            for entry in typed(list[_Planned], read_versioned(path).get("trials"))
        ]
