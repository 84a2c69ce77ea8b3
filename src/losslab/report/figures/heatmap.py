"""A loss's validation score over two of its numeric settings, such as beta and gamma."""

from collections.abc import Iterator

import numpy as np
from matplotlib.patches import Rectangle

from losslab.records.groups import numeric_axes, slug
from losslab.records.ranking import Ranking
from losslab.records.verdict import Verdict
from losslab.report.figures.style import INK, MUTED, Chart, label, panels
from losslab.report.wording import seed_list, short
from losslab.scoreboard import LOWER_IS_BETTER

MAX_STEPS = 40  # more values than this on one axis are a random search, not a grid


def heatmaps(verdict: Verdict) -> Iterator[Chart]:
    """One for each loss swept over two numbers; those over two of the loss's own come first."""
    grids = []
    for found in verdict.first_rankings:
        axes = [axis for axis in numeric_axes(found.settings).items() if len(axis[1]) <= MAX_STEPS][:2]
        if len(axes) == 2 and found.winner:
            grids.append((found, dict(axes)))
    grids.sort(key=lambda grid: (-sum(key.startswith("loss.") for key in grid[1]), -len(grid[0].settings)))
    for found, grid in grids:
        chart = _heatmap(found, grid, verdict.standings[0].metric)
        chart.note += " This is the first split or fold." * (len(verdict.group.draws) > 1)
        yield chart


def cells(found: Ranking, grid: dict[str, list[float]]) -> tuple[np.ndarray, dict[tuple[int, int], str]]:
    """The best ranked score in each [y, x] cell, and why each of the other planned cells has none.

    Only settings that finished all the shared seeds count, as a mean over fewer would not compare.
    """
    (x_key, xs), (y_key, ys) = grid.items()
    scores = np.full((len(ys), len(xs)), np.nan)
    gaps: dict[tuple[int, int], str] = {}
    for setting in [*found.scores, *(one for one in found.settings if one not in found.scores)]:
        x, y = setting.values.get(x_key), setting.values.get(y_key)
        if x is None or y is None or not np.isnan(scores[cell := (ys.index(y), xs.index(x))]):
            continue
        if setting in found.scores and set(found.seeds) <= set(setting.seeds("finished")):
            scores[cell] = found.scores[setting]
            gaps.pop(cell, None)
        else:
            gaps.setdefault(
                cell, next((state for state in ("failed", "stopped") if setting.seeds(state)), "…")
            )
    return scores, gaps


def _heatmap(found: Ranking, grid: dict[str, list[float]], metric: str) -> Chart:
    (x_key, xs), (y_key, ys) = grid.items()
    scores, gaps = cells(found, grid)
    figure, (axes,) = panels(float(np.clip(1.7 + 0.6 * len(xs), 4.6, 10.5)), min(1.1 + 0.42 * len(ys), 8))
    colours = "YlGnBu_r" if metric in LOWER_IS_BETTER else "YlGnBu"
    image = axes.imshow(scores, cmap=colours, aspect="auto", origin="lower", interpolation="none")
    if len(xs) <= 16 and len(ys) <= 16:
        if (known := scores[np.isfinite(scores)]).size >= 8:
            # One collapsed cell would leave all the others the same colour.
            low, high = np.percentile(known, [25, 75])
            far = 3 * (high - low)
            if far and metric in LOWER_IS_BETTER:
                image.set_clim(vmax=min(known.max(), high + far))
            elif far:
                image.set_clim(vmin=max(known.min(), low - far))
        for (y, x), score in np.ndenumerate(scores):
            if not np.isnan(score):
                dark = np.dot(image.cmap(image.norm(score))[:3], (0.3, 0.6, 0.1)) < 0.55
                text, colour = f"{score:.3f}", "white" if dark else INK
            elif (y, x) in gaps:
                text, colour = gaps[y, x], MUTED
            else:
                continue
            axes.text(x, y, text, color=colour, ha="center", va="center", fontsize=8.5, in_layout=False)
    else:
        figure.colorbar(image, pad=0.02)

    assert found.winner
    best_x, best_y = found.winner.values.get(x_key), found.winner.values.get(y_key)
    if best_x is not None and best_y is not None:
        corner = (xs.index(best_x) - 0.5, ys.index(best_y) - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="#f97316", lw=2.5, clip_on=False))
    axes.set_xticks(range(len(xs)), [f"{x:g}" for x in xs], rotation=90 if len(xs) > 16 else 0)
    axes.set_yticks(range(len(ys)), [f"{y:g}" for y in ys])
    axes.set(xlabel=label(short(x_key)), ylabel=label(short(y_key)))
    axes.set_title(f"{label(found.choice)}: validation {metric}", pad=8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    note = f"On {seed_list(found.seeds)}, with the winner framed. Small gaps between cells may be luck."
    if len({(one.values.get(x_key), one.values.get(y_key)) for one in found.settings}) < len(found.settings):
        note += " Each cell is the best over the other settings that were swept."
    return Chart(
        f"heatmap-{slug(found.choice)}", f"{found.choice}: {short(x_key)} × {short(y_key)}", note, figure
    )
