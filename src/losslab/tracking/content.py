"""What a trial's stored files become in W&B: the keys, tables and charts."""

from typing import Any

CHART_CLASSES = 30  # the most that the confusion chart stays readable with
TABLE_ROWS = 1000
CONFUSION, PER_CLASS, MISTAKES = "test/confusion", "test/per_class", "test/mistakes"
CONFUSION_CHART = "wandb/confusion_matrix/v1"
CONFUSION_COLUMNS = ["Actual", "Predicted", "nPredictions"]  # as that chart names its fields


def epoch_values(row: dict[str, Any]) -> dict[str, Any]:
    """A row of history.csv under keys that W&B sorts into sections, without its undefined values."""
    values = {_key(column): value for column, value in row.items() if value is not None}
    return values | {"epoch": int(row["epoch"])}


def _key(column: str) -> str:
    if column.endswith("_seconds"):
        return f"time/{column}"
    if column.startswith(("train_", "val_")):
        return column.replace("_", "/", 1)
    return "train/lr" if column == "lr" else column


def trial_status(result: dict[str, Any]) -> str:
    return "stopped" if result["status"] == "interrupted" and result.get("stopped") else result["status"]


def trial_summary(result: dict[str, Any]) -> dict[str, Any]:
    """The run's row in W&B's table. Its `val/` scores are the chosen epoch's, not the last one's."""
    status = trial_status(result)
    summary = {
        key: result.get(key) for key in ("epochs", "best_epoch", "classifier", "temperature", "device")
    }
    for section, field in (("val", "val"), ("test", "test"), ("samples", "samples"), ("time", "timings")):
        summary |= {f"{section}/{key}": value for key, value in (result.get(field) or {}).items()}
    select = result.get("settings", {}).get("select")
    return summary | {
        "status": status,
        "trial": result.get("id"),
        "score": summary.get(f"val/{select}") if status == "finished" else None,
        "error": (result.get("error") or {}).get("message"),  # None clears an earlier attempt's
    }


def table(columns: list[str], rows: list[list[Any]]) -> dict[str, Any]:
    return {"kind": "table", "columns": columns, "rows": rows[:TABLE_ROWS]}


def trial_media(classes: list[str], details: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The confusion chart and the per-class scores; with many classes, the commonest mistakes too."""
    scores = ["precision", "recall", "f1", "support"]
    per_class = [list(row) for row in zip(classes, *(details["per_class"][s] for s in scores), strict=True)]
    per_class.sort(key=lambda row: (row[3] is None, row[3]))  # worst F1 first, so that a cut keeps those
    mistakes = sorted(
        (cell for cell in details["confusion"] if cell[0] != cell[1]), key=lambda cell: -cell[2]
    )
    media = {
        CONFUSION: _confusion_chart(classes, details["confusion"], mistakes),
        PER_CLASS: table(["class", *scores], per_class),
    }
    if len(classes) > CHART_CLASSES:
        rows = [[classes[true], classes[predicted], count] for true, predicted, count in mistakes]
        media[MISTAKES] = table(["true", "predicted", "images"], rows)
    return media


def _confusion_chart(classes: list[str], cells: list[list[int]], mistakes: list[list[int]]) -> dict[str, Any]:
    by_interest = dict.fromkeys([*(index for cell in mistakes for index in cell[:2]), *range(len(classes))])
    shown = sorted(list(by_interest)[:CHART_CLASSES])
    counts = {(true, predicted): count for true, predicted, count in cells}
    title = "Test confusion matrix"
    if len(shown) < len(classes):
        title += f": the {len(shown)} most confused of {len(classes):,} classes"
    return {
        "kind": "chart",
        "chart": CONFUSION_CHART,
        "title": title,
        "columns": CONFUSION_COLUMNS,
        "rows": [[classes[t], classes[p], counts.get((t, p), 0)] for t in shown for p in shown],
    }
