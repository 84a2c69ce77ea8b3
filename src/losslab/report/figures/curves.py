"""Validation scores by epoch: for each loss, and for each value of a loss's swept settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from losslab.records.groups import Setting, numeric_axes, slug, varying
from losslab.records.ranking import Ranking
from losslab.records.study import Study
from losslab.records.trial import Epoch, Trial
from losslab.records.verdict import Verdict
from losslab.report.figures.style import Chart, label, legend, loss_colours, panels
from losslab.report.wording import assignments, noun, seed_list, short

MAX_LINES, MOST_RUNS = 32, 50
BLOWN_UP = 100  # a loss beside which a linear axis shows all others as flat
Histories = Sequence[Sequence[Epoch]]


def by_loss(study: Study, verdict: Verdict) -> Chart | None:
    colours = loss_colours(verdict)
    lines = [(loss, colours[loss], winner.finished[:MOST_RUNS]) for loss, winner in verdict.winners.items()]
    figure = _draw(study, lines, [*_columns(verdict), "train_loss"], None)
    note = (
        f"Each {noun(verdict.group)}'s winner: the mean over its seeds, shaded from the lowest to the "
        "highest. Training losses are each on their own scale, and do not compare."
    )
    return Chart("curves", f"Each {noun(verdict.group)}", note, figure) if figure else None


def by_setting(study: Study, verdict: Verdict) -> Iterator[Chart]:
    for found in verdict.first_rankings:
        for key in numeric_axes(found.settings):
            if not key.startswith("loss.") or len(settings := slice_along(found, key)) < 2:
                continue
            note = f"On {seed_list(found.seeds)}"
            others = [other for other in varying([one.values for one in found.settings]) if other != key]
            note += f", at {held}." if (held := assignments(settings[0].values, others)) else "."
            if len(settings) > MAX_LINES:
                note += f" {MAX_LINES} of the {len(settings)} values are drawn."
                settings = [settings[round(i)] for i in np.linspace(0, len(settings) - 1, MAX_LINES)]
            shades = colormaps["viridis"](np.linspace(0, 0.9, len(settings)))
            lines = [
                (f"{setting.values[key]:g}", to_hex(shade), _searched(found, setting))
                for setting, shade in zip(settings, shades, strict=True)
            ]
            if figure := _draw(study, lines, _columns(verdict), label(short(key), 20)):
                name = f"curves-{slug(found.choice)}-{slug(short(key))}"
                yield Chart(name, f"{found.choice}, for each {short(key)}", note, figure)


def slice_along(found: Ranking, key: str) -> list[Setting]:
    """The most settings that differ in `key` alone; among equally many, those with the best ranked one.

    In a full grid that is the line through the winner; in a search of one key at a time, that key's stage.
    """
    slices = defaultdict(list)
    for setting in dict.fromkeys([*found.scores, *found.settings]):
        if setting.values.get(key) is not None and _searched(found, setting):
            slices[tuple(item for item in setting.values.items() if item[0] != key)].append(setting)
    longest = max([*slices.values(), []], key=len)
    return sorted(longest, key=lambda setting: setting.values[key])


def by_epoch(histories: Histories, column: str) -> np.ndarray:
    """Rows of epoch, mean, lowest and highest, over the seeds that have a value at that epoch."""
    values = defaultdict(list)
    for history in histories:
        for epoch in history:
            if (value := epoch.row()[column]) is not None:
                values[epoch.epoch].append(value)
    return (
        np.array([(epoch, fmean(v), min(v), max(v)) for epoch, v in sorted(values.items())]).reshape(-1, 4).T
    )


def _searched(found: Ranking, setting: Setting) -> list[Trial]:
    return [setting.trials[seed] for seed in setting.seeds("finished", "stopped") if seed in found.seeds]


def _history(study: Study, trial: Trial) -> list[Epoch]:
    with study.skipping_unreadable():
        return trial.history
    return []


def _columns(verdict: Verdict) -> list[str]:
    return [f"val_{metric}" for metric in dict.fromkeys([verdict.metric, "f1", "nmi"])]


def _draw(
    study: Study, lines: Sequence[tuple[str, str, list[Trial]]], columns: list[str], title: str | None
) -> Figure | None:
    histories = [[_history(study, trial) for trial in trials] for _, _, trials in lines]
    curves = {column: [by_epoch(seeds, column) for seeds in histories] for column in columns}
    curves = {column: each for column, each in curves.items() if any(curve.size for curve in each)}
    if not curves:
        return None
    figure, row = panels(10.5, max(2.9, 0.6 + 0.18 * min(len(lines), 16)), len(curves))
    for axes, (column, each) in zip(row, curves.items(), strict=True):
        for (_, colour, trials), (epochs, mean, low, high) in zip(lines, each, strict=True):
            axes.plot(epochs, mean, color=colour, marker="o" if len(epochs) < 4 else "", markersize=3.5)
            if title is None and len(trials) > 1:
                axes.fill_between(epochs, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.set(xlabel="epoch", title=column.replace("val_", "validation ").replace("train_", "training "))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if axes.get_ylim()[1] > BLOWN_UP:
            axes.set_yscale("symlog")  # some losses are negative
            axes.yaxis.set_major_formatter("{x:g}")
            axes.autoscale()
        axes.grid(axis="y")
    legend(figure, [(name, Line2D([], [], color=colour)) for name, colour, _ in lines], title)
    return figure
