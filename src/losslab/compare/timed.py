"""Running a plan's sweep against the clock, under one progress bar."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from losslab.compare.plans import Plan
from losslab.compare.request import Clock
from losslab.errors import UserError
from losslab.records.files import MODEL
from losslab.sweeps.plan import ADAPTIVE
from losslab.sweeps.pool import OutOfTimeError, Pool
from losslab.sweeps.sweep import Sweep
from losslab.terminal import Bar, console
from losslab.trials.job import Ended, Job, Message


class TrialsBar(Bar):
    """Counts trials, over all the rounds of a sweep. Without a terminal, each stage is a line."""

    def __init__(self, sweep: Sweep) -> None:
        settings = sweep.settings.sweep
        self.tries = (
            settings.trials
            if settings.search in ADAPTIVE
            else max(len(each.settings) for each in sweep.field)
        )
        super().__init__(len(sweep.field) * (self.tries + len(settings.winner_seeds)) + 1)
        self._stage = ""

    def stage(self, name: str, done: float) -> None:
        self._stage = name
        self.move(done, name)
        if not console.is_terminal:
            console.print(f"{name}...")

    @contextmanager
    def round(self, labels: Sequence[str], jobs: Sequence[Job]) -> Iterator[Self]:
        yield self

    def show(self, index: int, message: Message) -> None:
        if isinstance(message, Ended) and message.state != "busy":
            self.move(self.done + 1, self._stage)
            if message.trial and message.state == "finished":
                # Hundreds of trials' weights would fill a disk, and the model to use is trained afterwards.
                (message.trial.folder / MODEL).unlink(missing_ok=True)


def train_in_time(sweep: Sweep, pool: Pool, plan: Plan, clock: Clock, bar: TrialsBar) -> list[int]:
    """Gives the seeds that were dropped. Only the time decides that, never a score."""
    sweep.progress, began = bar.round, time.monotonic()
    pool.deadline = clock.end - plan.ending
    bar.stage("Tuning each loss", 0)
    try:
        winners = sweep.search()
    except OutOfTimeError:
        raise UserError(
            f"The machine ran far slower than was measured, and --minutes {clock.minutes:g} ended before "
            "every loss was tuned. The same command continues."
        ) from None

    seeds = [
        seed for seed in sweep.settings.sweep.winner_seeds if not any(seed in each.trials for each in winners)
    ]
    slowness = (time.monotonic() - began) / (plan.start + bar.tries * plan.repeat)
    took, dropped = slowness * plan.repeat, []
    for place, seed in enumerate(seeds):
        pool.deadline = clock.end - plan.ending * max(1, took / plan.repeat)
        if (began := time.monotonic()) + took > pool.deadline:
            dropped = seeds[place:]
            break
        bar.stage(f"Repeat {place + 1} of {len(seeds)}", len(sweep.field) * (bar.tries + place))
        try:
            sweep.repeat(winners, [seed])
        except OutOfTimeError:
            sweep.discard(winners, seed)
            dropped = seeds[place:]
            break
        took = time.monotonic() - began
    pool.deadline = math.inf
    return dropped
