"""A sweep: its trials planned, checked, trained by a search, and ranked."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from losslab.config.compose import Composer
from losslab.config.schema import RunSettings, check
from losslab.errors import UserError
from losslab.phrases import data_title, lines
from losslab.records.groups import Setting, group_trials
from losslab.records.study import write_plan
from losslab.records.trial import Trial
from losslab.sweeps import adaptive, display
from losslab.sweeps.launcher import Launcher
from losslab.sweeps.machine import divide
from losslab.sweeps.plan import ADAPTIVE, Point
from losslab.sweeps.pool import Pool
from losslab.sweeps.search import Contest, coordinate, grid, halving
from losslab.terminal import console, short
from losslab.trials.folder import is_done, stored
from losslab.trials.hardware import Hardware
from losslab.trials.identity import identify
from losslab.trials.job import Ended, Job, Message

SEARCHES = {each.__name__: each for each in (grid, coordinate, halving, adaptive.bracket, adaptive.optuna)}


@dataclass(eq=False)
class _Entry:
    point: Point
    planned: Trial
    asked: bool = False
    ended: Ended | None = None

    @property
    def label(self) -> str:
        return " ".join(self.point.swept) or self.planned.folder.name

    @property
    def trial(self) -> Trial:
        return (self.ended and self.ended.trial) or self.planned


class Sweep:
    def __init__(
        self,
        composer: Composer,
        points: Sequence[Point],
        launcher: Launcher | None = None,
        rerun: str | None = None,
    ) -> None:
        self.progress: display.ProgressOf = display.SweepProgress
        self.composer, self.launcher, self.rerun = composer, launcher, rerun
        self.settings = check(RunSettings, points[0].config)
        planned: dict[Path, _Entry] = {}
        for entry in map(self._plan, points):
            planned.setdefault(entry.planned.folder, entry)
        self.folder = next(iter(planned)).parent
        self.name = hashlib.sha256(json.dumps([path.name for path in planned]).encode()).hexdigest()[:12]

        groups = group_trials(entry.planned for entry in planned.values())
        contests = [settings for group in groups for settings in group.contests]
        home = {
            trial.folder: one for settings in contests for one in settings for trial in one.trials.values()
        }
        self.entries: dict[Setting, list[_Entry]] = {}  # in the order of the plan
        for folder, entry in planned.items():
            self.entries.setdefault(home[folder], []).append(entry)
        order = {setting: index for index, setting in enumerate(self.entries)}
        in_order = (sorted(settings, key=order.__getitem__) for settings in contests)
        self.field = [self._contest(each) for each in sorted(in_order, key=lambda each: order[each[0]])]
        if self.settings.sweep.search in ADAPTIVE:
            adaptive.check(self.settings.sweep.search, self.field)

    def _plan(self, point: Point) -> _Entry:
        trainer = check(RunSettings, point.config).trainer
        return _Entry(
            point, identify(point.config, self.launcher.hardware(trainer) if self.launcher else None)
        )

    def _contest(self, settings: list[Setting]) -> Contest:
        points = {setting: self.entries[setting][0].point for setting in settings}
        swept = {
            setting: dict(each.split("=", 1) for each in point.swept if not each.startswith("seed="))
            for setting, point in points.items()
        }
        config = points[settings[0]].config
        epochs, space = config["trainer"]["max_epochs"], points[settings[0]].space
        tries = check(RunSettings, config).sweep.trials
        return Contest(settings, config["select"], epochs, swept, tries, self._propose, space)

    def _propose(self, like: Setting, overrides: Sequence[str]) -> Setting:
        """`like` with these changes, on the same seeds."""
        entries = [self._plan(entry.point.changed(self.composer, overrides)) for entry in self.entries[like]]
        for setting, known in self.entries.items():
            if known[0].planned.folder == entries[0].planned.folder:
                return setting
        ((setting,),) = group_trials(entry.planned for entry in entries)[0].contests
        self.entries[setting] = entries
        return setting

    @property
    def _all(self) -> list[_Entry]:
        return [entry for entries in self.entries.values() for entry in entries]

    @property
    def trials(self) -> list[Trial]:
        """Those that the search asked for, or all before it has begun."""
        entries = [entry for entry in self._all if entry.asked] or self._all
        return [] if self.settings.trainer.rehearses else [entry.trial for entry in entries]

    def run(self, *, dry_run: bool) -> None:
        rehearses, sweep = self.settings.trainer.rehearses, self.settings.sweep
        found = {
            entry: None if rehearses else stored(entry.planned.folder, self.rerun) for entry in self._all
        }
        rows = [(entry.label, trial or entry.planned) for entry, trial in found.items()]
        data = ", ".join(dict.fromkeys(data_title(entry.point.config["data"]) for entry in found))
        display.print_plan(rows, data, self.folder, sweep, self.field)
        pending = [entry for entry, trial in found.items() if not is_done(trial, None)]
        if dry_run:
            return self._check(pending)
        with self.started(pending):
            if rehearses:
                return self._run(pending, None)
            self.repeat(self.search(), sweep.winner_seeds)
            display.print_ranking({entry.label: entry.trial for entry in self._all if entry.asked})
        self.log()
        console.print(f"For the verdict: losslab report {short(self.folder)}")

    @contextmanager
    def started(self, pending: Sequence[_Entry] | None = None) -> Iterator[Launcher | Pool]:
        pending = self._all if pending is None else pending
        with ExitStack() as stack:
            self._runner = self.launcher or stack.enter_context(self._pool(pending))
            self._check(pending)
            yield self._runner

    def search(self) -> list[Setting]:
        """Gives the winners."""
        return SEARCHES[self.settings.sweep.search](self.field, self._train)

    def repeat(self, winners: Sequence[Setting], seeds: Sequence[int]) -> None:
        for winner in winners:
            first = self.entries[winner][0].point
            for seed in seeds:
                if seed not in winner.trials:
                    entry = self._plan(first.changed(self.composer, [f"seed={seed}"]))
                    winner.trials[seed] = entry.planned
                    self.entries[winner].append(entry)
        self._train(winners, None)

    def discard(self, winners: Sequence[Setting], seed: int) -> None:
        """Take back a repeat that was cut short. Trials that an earlier run finished stay."""
        for winner in winners:
            (entry,) = (each for each in self.entries[winner] if each.planned.seed == seed)
            if not (entry.ended and entry.ended.state == "reused"):
                shutil.rmtree(winner.trials.pop(seed).folder, ignore_errors=True)
                self.entries[winner].remove(entry)
        write_plan(self.folder, self.name, self._planned())

    def log(self) -> None:
        if self.settings.logger:
            from losslab.tracking.logger import log_study

            log_study(self.settings.logger, self.folder)

    def failure_message(self) -> str | None:
        ran = [(entry.label, entry.ended.failure) for entry in self._all if entry.ended]
        failures = [f"{label}: {failure.message}" for label, failure in ran if failure]
        opening = f"{len(failures)} of {len(ran)} trials failed; each result.json has the traceback."
        return opening + lines(failures) if failures else None

    def _pool(self, pending: Sequence[_Entry]) -> Pool:
        runs = {json.dumps(entry.point.config["trainer"]): entry.point.config for entry in self._all}
        trials = len(self._all) * (
            self.settings.sweep.trials if self.settings.sweep.search in ADAPTIVE else 1
        )
        trials += len(self.field) * len(self.settings.sweep.winner_seeds)
        pool = Pool(divide([check(RunSettings, config) for config in runs.values()], trials))
        pool.warm_up(sum(entry.planned.settings["trainer.devices"] == 1 for entry in pending))
        return pool

    def _check(self, entries: Sequence[_Entry]) -> None:
        """Build each setting with the code that will train it, so that mistakes show first."""
        if not entries:
            return
        from losslab.trials.session import Session
        from losslab.trials.trainer import lightning_state

        distinct = {json.dumps(entry.point.config | {"seed": 0}): entry for entry in entries}
        models: dict = {}
        with lightning_state(Hardware()), torch.random.fork_rng(devices=[]):
            for entry in sorted(distinct.values(), key=lambda entry: json.dumps(entry.point.config["model"])):
                Session(Job(entry.point.config), entry.planned, Hardware(), lambda message: None, models)

    def _train(self, settings: Sequence[Setting], until: int | None) -> None:
        pending = []
        for entry in (entry for setting in settings for entry in self.entries[setting]):
            entry.asked = True
            if entry.ended and entry.ended.state != "paused":
                continue
            trial = stored(entry.planned.folder if self.rerun else entry.trial.folder, self.rerun)
            if is_done(trial, until):
                entry.ended = Ended("reused" if trial and trial.status == "finished" else "paused", trial)
            else:
                pending.append(entry)
        write_plan(self.folder, self.name, self._planned())
        if pending:
            self._run(pending, until)
            write_plan(self.folder, self.name, self._planned())
        for setting in settings:
            setting.trials = {entry.trial.seed: entry.trial for entry in self.entries[setting]}

    def _planned(self) -> list[Trial]:
        """Another machine may have trained a trial in another precision, and so under another name."""
        asked = (entry for entry in self._all if entry.asked)
        return [entry.planned if entry.trial.id == entry.planned.id else entry.trial for entry in asked]

    def _run(self, entries: list[_Entry], until: int | None) -> None:
        jobs = [
            Job(
                entry.point.config,
                until,
                self.rerun,
                entry.planned,
                self.composer.command(entry.point.overrides),
            )
            for entry in entries
        ]
        if self.launcher:
            console.print(f"Submitting {len(jobs)} jobs. Their logs are in {short(self.launcher.folder)}.")

        def on_message(index: int, message: Message) -> None:
            if isinstance(message, Ended):
                if message.state == "outdated":
                    raise UserError(
                        "The images have changed since this sweep began, so it stops: its trials could not "
                        "be compared. Put them back to continue it, or repeat the command to train on them "
                        "as they are."
                    )
                entries[index].ended = message
            progress.show(index, message)

        with self.progress([entry.label for entry in entries], jobs) as progress:
            endings = self._runner.run(jobs, on_message)
        if cancelled := [
            entry.label for entry, ended in zip(entries, endings, strict=True) if ended.state == "cancelled"
        ]:
            raise UserError(
                f"{len(cancelled)} of {len(jobs)} jobs were cancelled, or ran out of time or memory. "
                f"The same command continues them.{lines(cancelled)}"
            )
