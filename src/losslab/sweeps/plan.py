"""Hydra's sweep syntax, expanded so that each choice is swept over its own settings alone."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from hydra.types import RunMode

from losslab.config.compose import Composer, Config
from losslab.errors import UserError
from losslab.records.groups import TUNED

MAX_TRIALS = 100_000
ADAPTIVE = ("bracket", "optuna")  # the searches that make up settings as they go
HYDRA_SETTINGS = (
    *("hydra/launcher", "hydra.launcher.", "hydra/sweeper", "hydra.sweeper.params"),
    *("hydra.mode", "hydra.searchpath", "hydra.job.name"),
)

Axes = dict[str, list[str]]  # for each key, its overrides


class Span(str):
    """An override of one value, which stands for a `sweep` that Optuna will draw from."""

    sweep: str

    def __new__(cls, override: str, sweep: str) -> "Span":
        self = super().__new__(cls, override)
        self.sweep = sweep
        return self


def rounded(value: float) -> float:
    """So that a setting can be read and typed."""
    return float(f"{value:.3g}")


@dataclass(frozen=True)
class Point:
    """One cell of a grid."""

    config: Config
    swept: tuple[str, ...]  # the overrides that tell it from the other cells, in the order given
    overrides: tuple[str, ...]  # all that give it
    space: tuple[str, ...] = ()  # the sweeps that sweep.search=optuna draws from

    def changed(self, composer: Composer, overrides: Sequence[str]) -> "Point":
        def merged(old: Sequence[str]) -> tuple[str, ...]:
            return tuple({each.partition("=")[0].lstrip("+"): each for each in (*old, *overrides)}.values())

        return Point(
            composer.compose(merged(self.overrides)), merged(self.swept), merged(self.overrides), self.space
        )


def plan(composer: Composer, overrides: Sequence[str], *, multirun: bool) -> tuple[list[Point], bool]:
    """The distinct cells, and whether this is a sweep: folds, a search or an experiment make one too."""
    points, is_sweep = _points(composer, overrides, multirun=multirun)
    folded = []
    for point in points:
        folds, fold = (point.config["data"].get(key) for key in ("folds", "fold"))
        if type(folds) is int and fold is None and 1 < folds <= MAX_TRIALS // len(points):
            folded += [point.changed(composer, [f"data.fold={each}"]) for each in range(folds)]
        else:
            folded.append(point)
    return folded, is_sweep or len(folded) > 1


def _points(composer: Composer, overrides: Sequence[str], *, multirun: bool) -> tuple[list[Point], bool]:
    typed = _axes(composer, overrides)
    for key in (each.lstrip("+~") for each in typed):
        if key.startswith(("hydra.", "hydra/")) and not key.startswith(HYDRA_SETTINGS):
            raise UserError(
                f"{key} would have no effect, since losslab makes the folders and logs. See output_dir."
            )
    first = [values[0] for values in typed.values() if not composer.is_plain(values[0])]
    hydra = composer.load(first).hydra
    if hydra.sweeper._target_.rpartition(".")[2] != "BasicSweeper":
        raise UserError("hydra/sweeper cannot be changed. Use sweep.search, such as sweep.search=optuna.")
    if not (multirun or hydra.mode == RunMode.MULTIRUN):
        for key, values in typed.items():
            if len(values) > 1:
                raise UserError(f"{key} has {len(values)} values. Add -m to sweep over them.")
        only = tuple(values[0] for values in typed.values())
        config = composer.compose(only)
        if config["sweep"]["search"] not in ADAPTIVE and not any(isinstance(each, Span) for each in only):
            return [Point(config, (), only)], False

    preset = _axes(composer, [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()])
    points: dict[str, Point] = {}
    used: set[str] = set()
    missed: dict[str, UserError] = {}
    for axes in _grids(composer, preset, typed):
        for cell in _cells(axes):
            unknown: dict[str, UserError] = {}
            config = composer.compose(list(cell.values()), unknown)
            given = [each for key, each in cell.items() if key not in unknown]
            used |= cell.keys() - unknown.keys()
            missed = unknown | missed
            swept = [cell[key] for key in cell if key not in unknown and len(axes[key]) > 1]
            named = [cell[key] for key in cell if len(axes[key]) == 1 < len((preset | typed).get(key, ()))]
            space = tuple(each.sweep for each in given if isinstance(each, Span))
            swept += [str(each) for each in given if isinstance(each, Span)]
            points.setdefault(
                json.dumps(config, sort_keys=True),
                Point(config, (*named, *swept), tuple(map(str, given)), space),
            )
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
        axes |= {key: values for key, values in own.items() if key not in typed}
        if config["sweep"]["search"] == "optuna":
            axes = {key: _drawn(key, values) for key, values in axes.items()}
        elif spans := [values[0].sweep for values in axes.values() if isinstance(values[0], Span)]:
            raise UserError(
                f"{spans[0]} has no list of values. Write a,b,c or range(start,stop,step), or add "
                "sweep.search=optuna."
            )
        yield axes


def _drawn(key: str, values: list[str]) -> list[str]:
    """Optuna draws the settings of a loss and its recipe. Any other key stays an axis of the grid."""
    if key.lstrip("+").startswith(TUNED) and len(values) > 1:
        return [Span(values[0], f"{key}=choice({','.join(each.partition('=')[2] for each in values)})")]
    if isinstance(values[0], Span) and not key.lstrip("+").startswith(TUNED):
        raise UserError(
            f"{values[0].sweep} cannot be searched: only loss, optimizer and scheduler settings are tuned. "
            "List its values."
        )
    return values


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
        if isinstance(ends := parsed.value(), IntervalSweep):
            low, high = ends.start or 0, ends.end or 0
            if low >= high or ("log" in ends.tags and low <= 0):
                raise UserError(f"{override} should run upward, and with log from above 0.")
            middle = math.sqrt(low * high) if "log" in ends.tags else (low + high) / 2
            axes[key] = [
                Span(f"{key}={round(middle) if isinstance(low, int) else rounded(middle)}", override)
            ]
            continue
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
