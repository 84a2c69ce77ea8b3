"""A trial's folder: who may write to it, what can be reused, and how a rerun or damage replaces it."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from losslab.errors import UserError, notice
from losslab.records.files import CHECKPOINT, RESULT, DamagedError
from losslab.records.trial import Failure, Trial, read_trial, write_trial
from losslab.storage.atomic import PARTIAL_SUFFIX
from losslab.storage.locks import BusyError, locked

DAMAGED = ".damaged"


def stored(folder: Path, rerun: str | None = None) -> Trial | None:
    """The trial as far as it has come, in the given pass of rerun=true if any. Nothing, if it is damaged."""
    for place in (folder, _twin(folder, "rerun"))[: 2 if rerun else 1]:
        with suppress(DamagedError):
            if (trial := read_trial(place)) and rerun in (None, trial.rerun):
                trial.check_whole()
                return trial
    return None


def is_done(trial: Trial | None, until: int | None) -> bool:
    """Whether a job would have nothing left to train."""
    return trial is not None and (trial.status == "finished" or (until is not None and trial.epochs >= until))


@contextmanager
def claim(planned: Trial, rerun: str | None = None) -> Iterator[Trial]:
    """Lock the trial, and yield the record to work on.

    A rerun works in a hidden twin, which takes the old folder's place only when it has finished.
    """
    folder = planned.folder
    with locked(folder):
        _settle(folder)
        trial = _whole(folder)
        if rerun and trial and trial.rerun != rerun:
            folder = _twin(folder, "rerun")
            if (trial := _whole(folder)) and trial.rerun != rerun:
                shutil.rmtree(folder)
                trial = None
        for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
        yield trial or replace(planned, folder=folder, rerun=rerun, run_id=planned.id + uuid.uuid4().hex[:6])
        _settle(planned.folder)


def record_failure(planned: Trial, rerun: str | None, failure: Failure) -> Trial:
    """For a trial whose own process could not: it was killed, or it never got as far as its folder."""
    name = planned.folder.name.removeprefix(".").removesuffix(".rerun")
    with (
        suppress(BusyError, UserError),
        claim(replace(planned, folder=planned.folder.with_name(name)), rerun) as trial,
    ):
        if trial.status != "finished" and not (trial.error and trial.error.message == failure.message):
            write_trial(trial := replace(trial, status="failed", stopped=False, error=failure))
        return trial
    return replace(planned, status="failed", error=failure)


def set_aside(path: Path, trial_folder: Path, error: DamagedError, outcome: str) -> None:
    """Keep what is left of a damaged file or folder where no command looks."""
    place = trial_folder.parent / DAMAGED / f"{trial_folder.name.lstrip('.')}-{uuid.uuid4().hex[:6]}"
    place = place if path == trial_folder else place / path.name
    place.parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
    notice(f"{error} {outcome}; what was left is in {place}.")


def _whole(folder: Path) -> Trial | None:
    try:
        if trial := read_trial(folder):
            trial.check_whole()
    except DamagedError as error:
        set_aside(folder, folder, error, "The trial is trained again")
        return None
    return trial


def _twin(folder: Path, role: str) -> Path:
    return folder.with_name(f".{folder.name}.{role}")


def _settle(folder: Path) -> None:
    """Put a finished rerun in place. A kill between any two lines is made good by the next call."""
    rerun, old = _twin(folder, "rerun"), _twin(folder, "old")
    if (rerun / RESULT).exists() and (trial := _whole(rerun)) and trial.status == "finished":
        if folder.exists():
            folder.rename(old)
        rerun.rename(folder)
    if old.exists():
        for file in old.iterdir():  # what the user keeps in the folder, such as an exported model
            if not (folder / file.name).exists() and file.name != CHECKPOINT:
                file.rename(folder / file.name)
        shutil.rmtree(old)
