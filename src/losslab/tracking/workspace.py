"""The panels and the run table of a study's workspace."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

from losslab.records.groups import varying
from losslab.records.trial import Trial
from losslab.scoreboard import LOWER_IS_BETTER
from losslab.tracking.content import (
    CONFUSION,
    CONFUSION_CHART,
    CONFUSION_COLUMNS,
    HEAT_MAP,
    PER_CLASS,
    SCOREBOARD,
    VERDICT,
)

CURVES = ("f1", "accuracy", "nmi", "recall@1", "ece")
COLUMNS = ("loss.name", "loss.beta", "loss.gamma", "seed")
MOST_AXES = 8


def lay_out(workspace: ws.Workspace, groups: Sequence[str], trials: Sequence[Trial]) -> None:
    """Make `workspace` show the runs of `groups`, in place of whatever it showed."""
    select = trials[0].select
    columns = _columns(trials)
    workspace.name = _without_symbols(f"losslab: {', '.join(groups)}")
    workspace.settings = ws.WorkspaceSettings(x_axis="epoch", max_runs=100)
    workspace.sections = [_outcome(), _curves(select), _search(columns, select), _classes()]
    workspace.runset_settings = ws.RunsetSettings(
        filters=f"Metric('Group') in [{', '.join(map(_literal, groups))}]",
        groupby=[ws.Config("loss.name")],
        order=[
            ws.Ordering(ws.Metric("JobType")),  # the summary run first: table panels read 50 runs at most
            ws.Ordering(ws.Summary("score"), ascending=select in LOWER_IS_BETTER),
        ],
        pinned_columns=[
            *map(_config_column, columns),
            *(f"summary:{key}" for key in ("status", "score", f"test/{select}")),
        ],
    )


def _columns(trials: Sequence[Trial]) -> list[str]:
    """The usual columns, and each other setting that was swept for some loss."""
    by_loss: dict[str, list[dict]] = {}
    shared = []
    for trial in trials:
        scalars = {key: value for key, value in trial.settings.items() if not isinstance(value, list | dict)}
        by_loss.setdefault(scalars["loss.name"], []).append(scalars)
        shared.append({key: value for key, value in scalars.items() if not key.startswith("loss.")})
    swept = [key for settings in (*by_loss.values(), shared) for key in varying(settings)]
    usual = [key for key in COLUMNS if any(key in trial.settings for trial in trials)]
    return list(dict.fromkeys(key for key in usual + swept if not key.endswith("_target_")))[:MOST_AXES]


def _outcome() -> ws.Section:
    panels: list[Any] = [
        wr.MediaBrowser(title="Verdict", media_keys=[VERDICT]),
        wr.WeavePanelSummaryTable(table_name=SCOREBOARD),
        wr.MediaBrowser(title="Heat map", media_keys=[HEAT_MAP]),
    ]
    return ws.Section(name="Verdict and scoreboard", panels=panels, is_open=True)


def _curves(select: str) -> ws.Section:
    keys = [*(f"val/{metric}" for metric in dict.fromkeys((select, *CURVES))), "train/loss"]
    panels: list[Any] = [
        wr.LinePlot(
            title=key,
            x="epoch",
            y=[key],
            groupby=wr.Config("loss.name"),
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
        )
        for key in keys
    ]
    return ws.Section(name="Curves by loss", panels=panels, is_open=True)


def _search(columns: Sequence[str], select: str) -> ws.Section:
    axes = [wr.ParallelCoordinatesPlotColumn(wr.Config(key), display_name=key) for key in columns]
    axes.append(wr.ParallelCoordinatesPlotColumn(wr.SummaryMetric("score"), display_name=f"val {select}"))
    return ws.Section(
        name="Settings",
        panels=[wr.ParallelCoordinatesPlot(title="Finished trials", columns=axes)],
        is_open=True,
        layout_settings=ws.SectionLayoutSettings(columns=1, rows=1),
    )


def _classes() -> ws.Section:
    chart = wr.CustomChart(
        query={"summaryTable": {"tableKey": f"{CONFUSION}_table"}},
        chart_name=CONFUSION_CHART,
        chart_fields={column: column for column in CONFUSION_COLUMNS},
        chart_strings={"title": "Test confusion matrix"},
    )
    return ws.Section(name="Classes", panels=[chart, wr.WeavePanelSummaryTable(table_name=PER_CLASS)])


def _config_column(key: str) -> str:
    """W&B stores each top-level entry of a config under `value`."""
    top, *rest = key.split(".")
    return "config:" + ".".join([top, "value", *rest])


def _literal(text: str) -> str:
    """`text` as a Python literal of escapes alone.

    wandb-workspaces rewrites = < > in a filter before parsing it, even between quotes, and its filter
    objects put values between quotes unescaped.
    """
    return "'" + "".join(f"\\U{ord(character):08x}" for character in text) + "'"


def _without_symbols(name: str) -> str:
    """wandb-workspaces takes every symbol in a view's name for an emoji, and refuses it."""
    return "".join(" " if unicodedata.category(character)[0] in "SC" else character for character in name)
