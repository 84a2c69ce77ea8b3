"""Hydra's sweep syntax, expanded so that each choice is swept over its own settings alone."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import RangeSweep
from hydra.types import RunMode

from losslab.config.compose import Composer, Config
from losslab.errors import UserError

MAX_TRIALS = 100_000
HYDRA_SETTINGS = (
    *("hydra/launcher", "hydra.launcher.", "hydra/sweeper", "hydra.sweeper.params"),
    *("hydra.mode", "hydra.searchpath", "hydra.job.name"),
)

Axes = dict[str, list[str]]  # for each key, its overrides


@dataclass(frozen=True)
class Point:
    """One cell of a grid."""

    config: Config
    swept: tuple[str, ...]  # the overrides that tell it from the other cells, in the order given


def plan(composer: Composer, overrides: Sequence[str], *, multirun: bool) -> tuple[list[Point], bool]:
    """The distinct cells, and whether this is a sweep: an experiment can ask for one, as -m does."""
    typed = _axes(composer, overrides)
    for key in (each.lstrip("+~") for each in typed):
        if key.startswith(("hydra.", "hydra/")) and not key.startswith(HYDRA_SETTINGS):
            raise UserError(
                f"{key} would have no effect, since losslab makes the folders and logs. See output_dir."
            )
    first = [values[0] for values in typed.values() if not composer.is_plain(values[0])]
    hydra = composer.load(first).hydra
    if hydra.sweeper._target_.rpartition(".")[2] != "BasicSweeper":
        raise UserError("hydra/sweeper cannot be changed. Use sweep.search=coordinate or halving.")
    if not (multirun or hydra.mode == RunMode.MULTIRUN):
        for key, values in typed.items():
            if len(values) > 1:
                raise UserError(f"{key} has {len(values)} values. Add -m to sweep over them.")
        return [Point(composer.compose([values[0] for values in typed.values()]), ())], False

    preset = _axes(composer, [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()])
    points: dict[str, Point] = {}
    used: set[str] = set()
    missed: dict[str, UserError] = {}
    for axes in _grids(composer, preset, typed):
        for cell in _cells(axes):
            unknown: dict[str, UserError] = {}
            config = composer.compose(list(cell.values()), unknown)
            used |= cell.keys() - unknown.keys()
            missed = unknown | missed
            swept = [cell[key] for key in cell if key not in unknown and len(axes[key]) > 1]
            named = [cell[key] for key in cell if len(axes[key]) == 1 < len((preset | typed).get(key, ()))]
            points.setdefault(json.dumps(config, sort_keys=True), Point(config, (*named, *swept)))
    for key, error in missed.items():
        if key not in used and (key in typed or key not in preset):
            raise error
    return list(points.values()), True


def _grids(composer: Composer, preset: Axes, typed: Axes) -> Iterator[Axes]:
    """One grid for each loss, with `sweep.per_loss`. What the user typed beats what a file holds."""
    common = preset | typed
    _refuse_huge(math.prod(map(len, common.values())))
    for loss in common.get("loss", [None]):
        axes = common | ({"loss": [loss]} if loss else {})
        config = composer.compose([values[0] for values in axes.values()], unknown={})
        own = _axes(composer, config["sweep"]["per_loss"].get(config["loss"]["name"], []))
        yield axes | {key: values for key, values in own.items() if key not in typed}


def _cells(axes: Axes) -> Iterator[dict[str, str]]:
    _refuse_huge(math.prod(map(len, axes.values())))
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _axes(composer: Composer, overrides: Sequence[str]) -> Axes:
    axes = {}
    for override in overrides:
        parsed = composer.parse(override)
        key = parsed.get_key_element()
        if not parsed.is_sweep_override():
            axes[key] = [override]
            continue
        if not parsed.is_discrete_sweep():
            raise UserError(f"{override} has no list of values. Write a,b,c or range(start,stop,step).")
        if isinstance(span := parsed.value(), RangeSweep):
            if not span.step:
                raise UserError(f"{override} has a step of zero.")
            _refuse_huge(math.ceil(((span.stop or 0) - (span.start or 0)) / span.step))
        axes[key] = list(dict.fromkeys(f"{key}={value}" for value in parsed.sweep_string_iterator()))
        if not axes[key]:
            raise UserError(f"{override} gives no values.")
    return axes


def _refuse_huge(cells: int) -> None:
    if cells > MAX_TRIALS:
        raise UserError(f"This sweep has {cells:,} cells, and the limit is {MAX_TRIALS:,}.")


def expand(overrides: Sequence[str], config_dirs: Sequence[Path | str] = ()) -> list[Config]:
    return [point.config for point in plan(Composer(config_dirs), overrides, multirun=True)[0]]
