"""What a trial's stored files become in W&B: the keys, tables and charts."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import wandb

from losslab.records.images import Details
from losslab.records.trial import Epoch, Trial

if TYPE_CHECKING:
    from losslab.report.command import GroupReport

CHART_CLASSES = 30  # the most that the confusion chart stays readable with
TABLE_ROWS = 1000
CONFUSION, PER_CLASS, MISTAKES = "test/confusion", "test/per_class", "test/mistakes"
VERDICT, SCOREBOARD, HEAT_MAP = "study/verdict", "study/scoreboard", "study/heat_map"
CONFUSION_CHART = "wandb/confusion_matrix/v1"
CONFUSION_COLUMNS = ["Actual", "Predicted", "nPredictions"]  # as that chart names its fields


def epoch_values(epoch: Epoch) -> dict[str, Any]:
    """A row of history.csv, under the keys that training logs."""
    values = {"epoch": epoch.epoch, "train/loss": epoch.train_loss, "train/lr": epoch.lr}
    values |= {f"val/{key}": value for key, value in epoch.val.items()}
    values |= {"time/train_seconds": epoch.train_seconds, "time/val_seconds": epoch.val_seconds}
    return {key: value for key, value in values.items() if value is not None}


def trial_summary(trial: Trial) -> dict[str, Any]:
    """The run's row in W&B's table. Its `val/` scores are the chosen epoch's, not the last one's."""
    summary = {
        key: getattr(trial, key) for key in ("epochs", "best_epoch", "classifier", "temperature", "device")
    }
    sections = {"val": trial.val, "test": trial.test, "samples": trial.samples, "time": trial.timings}
    for section, values in sections.items():
        summary |= {f"{section}/{key}": value for key, value in (values or {}).items()}
    return summary | {
        "status": trial.state,
        "trial": trial.id,
        "score": trial.score("val", trial.select),
        "error": trial.error and trial.error.message,  # None clears an earlier attempt's
    }


def _table(columns: list[str], rows: list[list[Any]]) -> wandb.Table:
    return wandb.Table(columns=[*columns], data=[*rows[:TABLE_ROWS]], allow_mixed_types=True)


def trial_media(classes: list[str], details: Details) -> dict[str, Any]:
    """The confusion chart and the per-class scores; with many classes, the commonest mistakes too."""
    classes = [name.encode(errors="backslashreplace").decode() for name in classes]
    scores = vars(details.per_class)
    per_class = [list(row) for row in zip(classes, *scores.values(), strict=True)]
    per_class.sort(key=lambda row: (row[3] is None, row[3]))  # worst F1 first, so that a cut keeps those
    mistakes = sorted((cell for cell in details.confusion if cell[0] != cell[1]), key=lambda cell: -cell[2])
    media = {
        CONFUSION: _confusion_chart(classes, details.confusion, mistakes),
        PER_CLASS: _table(["class", *scores], per_class),
    }
    if len(classes) > CHART_CLASSES:
        rows = [[classes[true], classes[predicted], count] for true, predicted, count in mistakes]
        media[MISTAKES] = _table(["true", "predicted", "images"], rows)
    return media


def study_media(groups: Sequence["GroupReport"]) -> dict[str, Any]:
    """All comparisons share these keys, so that a repeat leaves none stale."""
    rows = [
        {"comparison": group.title, **dict(zip(group.header, row, strict=True))}
        for group in groups
        for row in group.rows
    ]
    columns = list(dict.fromkeys(column for row in rows for column in row))[len(groups) == 1 :]
    page = '<meta charset="utf-8"><body style="font: 15px sans-serif">'
    words = [" ".join([each.recommendation, each.verdict, *each.warnings]) for each in groups]
    page += "".join(
        f"<h4>{escape(group.title)}</h4><p>{escape(text)}</p>"
        for group, text in zip(groups, words, strict=True)
    )
    maps = [wandb.Image(group.heatmap.resolve(), caption=group.title) for group in groups if group.heatmap]
    return {
        VERDICT: wandb.Html(page, inject=False, data_is_not_path=True),
        SCOREBOARD: _table(columns, [[row.get(column) for column in columns] for row in rows]),
    } | ({HEAT_MAP: maps} if maps else {})


def _confusion_chart(
    classes: list[str], cells: list[tuple[int, int, int]], mistakes: list[tuple[int, int, int]]
) -> Any:
    by_interest = dict.fromkeys([*(index for cell in mistakes for index in cell[:2]), *range(len(classes))])
    shown = sorted(list(by_interest)[:CHART_CLASSES])
    counts = {(true, predicted): count for true, predicted, count in cells}
    title = "Test confusion matrix"
    if len(shown) < len(classes):
        title += f": the {len(shown)} most confused of {len(classes):,} classes"
    table = _table(
        CONFUSION_COLUMNS, [[classes[t], classes[p], counts.get((t, p), 0)] for t in shown for p in shown]
    )
    return wandb.plot_table(
        CONFUSION_CHART, table, {name: name for name in CONFUSION_COLUMNS}, {"title": title}
    )
