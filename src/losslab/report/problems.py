"""The trials and files that gave no result, and why."""

from losslab.records.study import Study
from losslab.records.trial import Trial
from losslab.report.table import Cell, Table

_ORDER = ("failed", "interrupted", "running", "missing", "stopped")
_MEANING = {
    "failed": "No error was recorded.",
    "interrupted": "The same command continues it.",
    "running": "Still training, or killed; if so, the same command continues it.",
    "missing": "Planned by a sweep, and not started.",
    "stopped": "Dropped by the search: it counts as tried, and is not ranked.",
}


def unfinished(study: Study) -> list[Trial]:
    trials = [trial for trial in study.trials if trial.state != "finished"]
    return sorted(trials, key=lambda trial: _ORDER.index(trial.state))


def problems(study: Study) -> Table:
    rows: list[list[Cell]] = [
        [str(path.relative_to(study.folder)), "unreadable", None, None, None, f"Left out: {why}"]
        for path, why in sorted(study.unreadable.items())
    ]
    for trial in unfinished(study):
        why = trial.error.message if trial.error and trial.state == "failed" else _MEANING[trial.state]
        rows.append(
            [trial.folder.name, trial.state, trial.loss, trial.seed, trial.epochs, " ".join(why.split())]
        )
    return Table(
        "unfinished",
        "Trials without a result",
        "Failed, stopped, unfinished and missing trials, and files that could not be read.",
        ["trial", "state", "loss", "seed", "epochs", "why"],
        rows,
    )
