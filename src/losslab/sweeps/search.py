"""Which of a grid's trials are trained, and for how long. Every search leaves ordinary trials behind."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from losslab.errors import UserError
from losslab.scoreboard import TUNED, merit
from losslab.trials.trial import Outcome, Trial

HALVING_BUDGET = 0.25


@dataclass(frozen=True, eq=False)
class Cell:
    trial: Trial
    swept: tuple[str, ...]

    @property
    def label(self) -> str:
        return " ".join(self.swept) or self.trial.folder.name


Setting = list[Cell]  # cells that differ in the seed alone
Contest = list[Setting]  # the settings of one loss, on one task
Train = Callable[[Sequence[Cell], int | None], dict[Cell, Outcome]]  # cells and the epoch to stop after


def contests(cells: Iterable[Cell]) -> list[Contest]:
    grouped: dict[str, dict[str, Setting]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        settings = {key: value for key, value in cell.trial.settings.items() if key != "seed"}
        task = {
            key: value for key, value in settings.items() if key == "loss.name" or not key.startswith(TUNED)
        }
        grouped[json.dumps([task, cell.trial.identity["data"]])][json.dumps(settings)].append(cell)
    return [list(contest.values()) for contest in grouped.values()]


def _cells(field: Iterable[Contest]) -> list[Cell]:
    return [cell for contest in field for setting in contest for cell in setting]


def cell_merit(cell: Cell, outcome: Outcome, until: int | None = None) -> float:
    """The validation score. Up to `until` it is read from those epochs alone, however many are done."""
    metric = cell.trial.config["select"]
    if until is not None:
        return max(
            (merit(metric, row[f"val_{metric}"]) for row in outcome.history[:until]), default=-math.inf
        )
    return merit(metric, outcome.result["val"][metric]) if outcome.done else -math.inf


def _best(
    contest: Contest, outcomes: dict[Cell, Outcome], count: int = 1, until: int | None = None
) -> Contest:
    """A setting with a failed seed is out."""
    scored = [(fmean(cell_merit(cell, outcomes[cell], until) for cell in each), each) for each in contest]
    ranked = sorted(scored, key=lambda pair: -pair[0])
    return [setting for value, setting in ranked[:count] if value > -math.inf]


def grid(field: list[Contest], train: Train) -> list[Setting]:
    """Everything. Like the other searches, gives each contest's winner."""
    outcomes = train(_cells(field), None)
    return [winner for contest in field for winner in _best(contest, outcomes)]


def coordinate(field: list[Contest], train: Train) -> list[Setting]:
    """The paper's search: one key at a time, in order, with the others at their first or best value."""

    def place(setting: Setting) -> dict[str, str]:
        return {
            key: value
            for key, _, value in (each.partition("=") for each in setting[0].swept)
            if key != "seed"
        }

    def line(contest: Contest, through: Setting, turn: int) -> Contest:
        keys = [key for key in place(through) if len({place(each).get(key) for each in contest}) > 1]
        fixed = {key: place(through)[key] for key in keys if key not in keys[turn : turn + 1]}
        return [
            each
            for each in contest
            if all(place(each).get(key, value) == value for key, value in fixed.items())
        ]

    leaders = [contest[0] for contest in field]
    outcomes: dict[Cell, Outcome] = {}
    for turn in range(max(1, *(len(cell.swept) for cell in _cells(field)))):
        lines = [line(contest, leader, turn) for contest, leader in zip(field, leaders, strict=True)]
        outcomes |= train([cell for cell in _cells(lines) if cell not in outcomes], None)
        leaders = [[*_best(each, outcomes), leader][0] for each, leader in zip(lines, leaders, strict=True)]
    return [winner for leader in leaders for winner in _best([leader], outcomes)]


@dataclass(frozen=True)
class Rungs:
    """After each of `epochs` but the last, one setting in `cut` goes on."""

    epochs: list[int]
    cut: int
    cost: int  # epochs trained in all

    @classmethod
    def fitting(cls, field: list[Contest]) -> "Rungs":
        """The mildest cut that stays within the budget, made as late as it can be."""
        lengths = {cell.trial.config["trainer"]["max_epochs"] for cell in _cells(field)}
        if len(lengths) > 1:
            raise UserError("sweep.search=halving needs one value of trainer.max_epochs.")
        full = lengths.pop()
        budget = HALVING_BUDGET * full * len(_cells(field))
        for cut in range(3, max(3, *map(len, field)) + 1):
            for first in range(int(HALVING_BUDGET * full), 0, -1):
                epochs = [*(first * 2**rung for rung in range(math.ceil(math.log2(full / first)))), full]
                cost = sum(
                    math.ceil(len(contest) / cut**rung) * max(map(len, contest)) * (stop - start)
                    for contest in field
                    for rung, (start, stop) in enumerate(zip([0, *epochs], epochs, strict=False))
                )
                if cost <= budget:
                    return cls(epochs, cut, cost)
        raise UserError(
            f"sweep.search=halving cannot try {sum(map(len, field))} settings of {full} epochs and finish "
            f"each loss's best within a quarter of the grid's epochs. Use sweep.search=grid."
        )


def halving(field: list[Contest], train: Train) -> list[Setting]:
    """Successive halving. Survivors keep the full run's schedule, so they end as the grid's own trials."""
    rungs = Rungs.fitting(field)
    for until in rungs.epochs[:-1]:
        open_ = [contest for contest in field if len(contest) > 1]
        outcomes = train(_cells(open_), until)
        field = [
            _best(contest, outcomes, math.ceil(len(contest) / rungs.cut), until)
            if len(contest) > 1
            else contest
            for contest in field
        ]
    return grid(field, train)


SEARCHES = {"grid": grid, "coordinate": coordinate, "halving": halving}
