"""`losslab list` and `losslab prune`."""

from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from losslab.errors import UserError
from losslab.phrases import count, printable
from losslab.records.files import CHECKPOINT, MODEL, RESULT
from losslab.records.groups import group_trials
from losslab.records.ranking import best_first, winning_trials
from losslab.records.study import Study, read_study
from losslab.records.trial import Trial, read_trial
from losslab.storage.locks import BusyError, locked
from losslab.terminal import console, number, print_table, short


def list_trials(folder: Path) -> None:
    for study in _studies(folder):
        winners = {trial.folder for trial in winning_trials(study.trials)}
        sizes = {trial.folder: _size(trial.folder) for trial in study.trials}
        rows = [
            [
                printable(trial.folder.name),
                _state(trial) + ", winner" * (trial.folder in winners),
                f"{trial.epochs}/{trial.settings.get('trainer.max_epochs')}",
                f"{trial.select} {number(trial.score('val', trial.select))}",
                decimal(sizes[trial.folder]),
            ]
            for trial in best_first(study.trials)
        ]
        rows += [[printable(path.parent.name), "unreadable", "", "", ""] for path in study.unreadable]
        console.print(f"{short(study.folder)}: {count(len(rows), 'trial')}, {decimal(sum(sizes.values()))}")
        print_table(["trial", "state", "epochs", "validation", "size"], rows, text_columns=2)


def prune(folder: Path, *, confirmed: bool) -> None:
    spare = [(trial, path) for study in _studies(folder) for trial, path in _spare_weights(study)]
    if not spare:
        return console.print("There is nothing to remove.")
    sizes = {path: path.stat().st_size for _, path in spare}
    print_table(["file", "size"], [[printable(short(path)), decimal(size)] for path, size in sizes.items()])
    if not confirmed:
        return console.print(
            f"Add --yes to remove these {count(len(sizes), 'file')}, of {decimal(sum(sizes.values()))}. "
            "Winners' weights, and all scores and predictions, stay."
        )
    removed = []
    for trial, path in spare:
        with suppress(BusyError), locked(trial.folder):
            if read_trial(trial.folder) == trial:  # or a sweep has taken it up meanwhile
                path.unlink(missing_ok=True)
                removed.append(sizes[path])
    console.print(f"Removed {count(len(removed), 'file')}, of {decimal(sum(removed))}.")


def _spare_weights(study: Study) -> list[tuple[Trial, Path]]:
    """Of settings that lost. While a loss has trials to come or to mend, any of its settings may yet win."""
    if study.unreadable:
        console.print(
            f"{short(study.folder)} is left alone, since {short(min(study.unreadable))} is unreadable."
        )
        return []
    winners = {trial.folder for trial in winning_trials(study.trials)}
    spare = []
    for settings in (each for group in group_trials(study.trials) for each in group.contests):
        trials = [trial for setting in settings for trial in setting.trials.values()]
        if all(trial.settled for trial in trials) and any(trial.folder in winners for trial in trials):
            files = {"finished": MODEL, "stopped": CHECKPOINT}
            spare += [
                (trial, trial.folder / files[trial.state])
                for trial in trials
                if trial.state in files and trial.folder not in winners
            ]
    return [(trial, path) for trial, path in spare if path.exists()]


def _studies(folder: Path) -> list[Study]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the output_dir of a run or a sweep.")
    results = (path for path in folder.rglob(RESULT))
    shown = (
        path for path in results if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    folders = sorted({folder if path.parent == folder else path.parents[1] for path in shown})
    return [read_study(each) for each in folders or [folder]]


def _state(trial: Trial) -> str:
    return trial.state + ", pruned" * (trial.status == "finished" and not (trial.folder / MODEL).exists())


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a running trial renames its files
            total += path.stat().st_size if path.is_file() else 0
    return total
