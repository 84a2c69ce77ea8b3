"""Choosing the strongest recipe, and then the most tries and repeats, that fit the time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from losslab.compare.costs import Cost, measure
from losslab.compare.plans import Plan
from losslab.compare.recipes import Ladder, Recipe, in_words, ladders
from losslab.compare.request import Clock, Request
from losslab.compare.survey import Survey, survey
from losslab.config.compose import Composer, Config
from losslab.config.schema import RunSettings, check
from losslab.errors import NoWeightsError, UserError
from losslab.phrases import count, listing
from losslab.records.groups import BASELINE
from losslab.sweeps.plan import plan
from losslab.trials.build import build_data
from losslab.trials.header import data_lines

EVEN = (BASELINE, "modulated_ce", "focal", "label_smoothing", "poly1", "proxy_nca")
UNEVEN = (
    BASELINE,
    "modulated_ce",
    "focal",
    "label_smoothing",
    "logit_adjusted",
    "class_balanced",
    "proxy_nca",
)
# Tries and repeats. With fewer than the first, a rate cannot step outward, and intervals are very wide.
DESIGNS = ((4, 3), (4, 4), (5, 4), (5, 5), (6, 5))
MARGIN = 1.15  # on every estimate


@dataclass(frozen=True)
class _Option:
    recipe: Recipe
    config: Config  # of the baseline
    cost: Cost

    def seconds(self, design: tuple[int, int]) -> float:
        return MARGIN * self.cost.total(sum(design))


def make_plan(composer: Composer, request: Request, clock: Clock) -> tuple[Plan, list[str]]:
    """The plan, and the overrides that give its sweep."""
    return _Planner(composer, request, clock, survey(composer, request, clock)).plan()


@dataclass
class _Planner:
    composer: Composer
    request: Request
    clock: Clock
    survey: Survey

    def __post_init__(self) -> None:
        self.losses = self.request.losses or (UNEVEN if self.survey.uneven else EVEN)
        self.passed_over: list[str] = []

    def plan(self) -> tuple[Plan, list[str]]:
        option = self._climb(*self._first_ladder())
        least, *larger = self._designs(option)
        fitting = [each for each in larger if option.seconds(each) <= self.clock.left]
        tries, repeats = design = fitting[-1] if fitting else least
        seeds = ",".join(str(option.config["seed"] + 1 + each) for each in range(repeats))
        overrides = self._overrides(option.recipe, f"sweep.trials={tries}", f"sweep.winner_seeds=[{seeds}]")
        reasons = list(self._reasons(option, design))
        cost = option.cost
        return Plan(self.request, reasons, cost.start, cost.repeat, cost.ending), overrides

    def _overrides(self, recipe: Recipe, *design: str) -> list[str]:
        """The user's come last, and win."""
        ours = [*recipe, *self.survey.overrides, "sweep.search=bracket", *design]
        return [*ours, f"loss={','.join(self.losses)}", *self.request.overrides]

    def _option(self, recipe: Recipe) -> _Option:
        points, _ = plan(self.composer, self._overrides(recipe), multirun=True)
        first: dict[str, Config] = {}
        for point in points:
            first.setdefault(point.config["loss"]["name"], point.config)
        configs = list(first.values())
        return _Option(recipe, configs[0], measure(configs, self.survey.folds or 1))

    def _designs(self, option: _Option) -> list[tuple[int, int]]:
        sweep, sets = option.config["sweep"], self.request.sets
        return [
            (
                sweep["trials"] if sets("sweep.trials") else tries,
                len(sweep["winner_seeds"]) if sets("sweep.winner_seeds") else repeats,
            )
            for tries, repeats in DESIGNS
        ]

    def _least(self, option: _Option) -> float:
        return option.seconds(self._designs(option)[0])

    def _first_ladder(self) -> tuple[Ladder, _Option]:
        """Another is tried only for want of weights, or where the user's model does not suit this one."""
        errors: list[UserError] = []
        for ladder in ladders(self.request, self.survey):
            try:
                return ladder, self._option(ladder.usual)
            except UserError as error:
                errors.append(error)
                if isinstance(error, NoWeightsError):
                    self.passed_over.append(
                        "No published weights could be loaded. Without a network, give a local file as "
                        "model.weights=PATH."
                    )
                elif not self.request.sets("model"):
                    raise
        raise errors[0]

    def _options(self, recipes: tuple[Recipe, ...]) -> Iterator[_Option]:
        for recipe in recipes:
            with suppress(UserError):  # the user's settings rule it out
                yield self._option(recipe)

    def _climb(self, ladder: Ladder, option: _Option) -> _Option:
        if self._least(option) <= self.clock.left:
            for stronger in self._options(ladder.stronger):
                if self._least(stronger) > self.clock.left:
                    self._pass_over(stronger)
                    break
                option = stronger
            return option
        self._pass_over(option)
        for cheaper in self._options(ladder.cheaper):
            if self._least(cheaper) <= self.clock.left:
                return cheaper
            option = min(option, cheaper, key=self._least)
        raise UserError(
            f"No fair comparison of {len(self.losses)} losses fits --minutes {self.clock.minutes:g} on this "
            f"machine. The cheapest needs --minutes {self.clock.minutes_for(self._least(option))}. Fewer "
            "--losses need less."
        )

    def _pass_over(self, option: _Option) -> None:
        minutes = self.clock.minutes_for(self._least(option))
        self.passed_over.append(f"With --minutes {minutes}, it could train {in_words(option.config)}.")

    def _reasons(self, option: _Option, design: tuple[int, int]) -> Iterator[str]:
        (tries, repeats), cost, survey = design, option.cost, self.survey
        run = check(RunSettings, option.config)
        dataset = build_data(run.data, run.model)[0]  # a recipe may split otherwise than the survey
        yield from data_lines(run, dataset)
        yield f"recipe  Each trial trains {in_words(option.config)}."
        yield from (f"        {line}" for line in self.passed_over)
        rare = ". The classes are uneven, so losses for rare classes take part" * (self.losses == UNEVEN)
        yield f"losses  {listing(self.losses)}{rare}."
        if survey.folds:
            yield (
                f"testing {survey.folds} folds, so that every image is tested. The counts above are the "
                "first fold's."
            )
        elif survey.dataset.train.source.splits.any():
            yield "testing The given splits."
        else:
            yield f"testing One drawn split, with {count(len(dataset.test), 'test image')}."
        yield (
            f"tuning  Each loss tries {count(tries, 'setting')}, and its best is repeated on "
            f"{count(repeats, 'fresh seed')}."
        )
        trials = len(self.losses) * (survey.folds or 1) * (tries + repeats)
        minutes = self.clock.minutes + (cost.total(tries + repeats) - self.clock.left) / 60
        yield (
            f"time    {trials:,} trials, {cost.workers} at a time on the {cost.device}: about {minutes:.1f} "
            f"of {self.clock.minutes:g} minutes."
        )
