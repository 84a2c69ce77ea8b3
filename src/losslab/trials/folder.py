"""A trial's folder: who may write to it, and how a rerun replaces it."""

import csv
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from losslab.errors import UserError
from losslab.storage.atomic import PARTIAL_SUFFIX
from losslab.storage.version import FORMAT
from losslab.trials.trial import Outcome, Trial

CHECKPOINT = "last.ckpt"
MODEL = "model.safetensors"


class BusyError(Exception):
    """Another process is training this trial."""


def read_result(folder: Path) -> dict[str, Any]:
    """Empty if the trial has not begun."""
    path = folder / "result.json"
    try:
        result = json.loads(path.read_bytes())
        version = result["format"]
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Add rerun=true to train this trial again.") from error
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, from a newer losslab. Upgrade to open it.")
    return dict(result)


def read_history(folder: Path) -> list[dict[str, Any]]:
    if not (path := folder / "history.csv").exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {key: float(cell) if cell else None for key, cell in row.items()} for row in csv.DictReader(file)
        ]


def stored_outcome(trial: Trial, until: int | None = None) -> Outcome | None:
    """What the folder already holds, if that is all that is asked for."""
    if trial.config["rerun"]:
        return None
    result = read_result(trial.folder)
    if result.get("status") == "finished":
        return Outcome("reused", trial.folder, result, read_history(trial.folder) if until else [])
    if until is not None and len(history := read_history(trial.folder)) >= until:
        return Outcome("stopped", trial.folder, result, history)
    return None


@contextmanager
def claim(trial: Trial) -> Iterator[Path]:
    """Lock the trial and yield the folder to work in. The lock ends with its process, however that ends.

    A rerun works in a hidden twin, which takes the old folder's place only when it has finished.
    """
    folder = trial.folder
    lock = FileLock(folder.parent / ".locks" / folder.name, blocking=False)
    try:
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise BusyError from error
    except OSError as error:
        raise UserError(f"output_dir={folder.parent} cannot be written to: {error.strerror}.") from error
    try:
        _settle(folder)
        work = _twin(folder, "rerun") if trial.config["rerun"] and _holds_a_result(folder) else folder
        for partial in work.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
        yield work
        _settle(folder)
    finally:
        lock.release()


def _holds_a_result(folder: Path) -> bool:
    try:
        return read_result(folder).get("status") == "finished"
    except UserError:
        return True  # whatever is left of it stays until there is a new one


def _twin(folder: Path, role: str) -> Path:
    return folder.with_name(f".{folder.name}.{role}")


def _settle(folder: Path) -> None:
    """Put a finished rerun in place. A kill between any two lines is made good by the next call."""
    rerun, old = _twin(folder, "rerun"), _twin(folder, "old")
    if read_result(rerun).get("status") == "finished":
        if folder.exists():
            folder.rename(old)
        rerun.rename(folder)
    if old.exists():
        for file in old.iterdir():  # what the user keeps in the folder, such as an exported model
            if not (folder / file.name).exists() and file.name != CHECKPOINT:
                file.rename(folder / file.name)
        shutil.rmtree(old)
