"""What a sweep prints: its plan, its progress and its ranking."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from losslab.config.schema import SweepSettings
from losslab.records.ranking import best_first, winning_trials
from losslab.records.trial import Trial
from losslab.sweeps.plan import ADAPTIVE
from losslab.sweeps.search import Contest, Rungs
from losslab.terminal import Bar, console, number, print_table, short
from losslab.trials.job import Ended, Job, Message, Started, Stepped


def print_plan(
    trials: Sequence[tuple[str, Trial]], data: str, folder: Path, sweep: SweepSettings, field: list[Contest]
) -> None:
    def to_do(trial: Trial) -> str:
        if trial.status == "finished":
            return "finished: reuse"
        return f"continue after epoch {trial.epochs}" if trial.epochs else "train"

    finished = sum(trial.status == "finished" for _, trial in trials)
    console.print(f"Plan: {len(trials)} trials on {data} in {short(folder)}, {finished} of them finished.")
    print_table(["trial", "to do"], [[label, to_do(trial)] for label, trial in trials], text_columns=2)
    if sweep.search == "halving":
        rungs = Rungs.fitting(field)
        console.print(
            f"Halving keeps one setting in {rungs.cut} after epochs {rungs.epochs[:-1]}: "
            f"{rungs.cost:,} of the grid's {len(trials) * rungs.epochs[-1]:,} epochs."
        )
    if sweep.search == "coordinate":
        console.print("The coordinate search trains some of these, varying one key at a time.")
    if sweep.search in ADAPTIVE:
        tries = " or ".join(dict.fromkeys(str(contest.tries) for contest in field))
        console.print(
            f"The {sweep.search} search starts with these, and tries {tries} settings of each loss."
        )
    if sweep.winner_seeds:
        console.print(f"Then each loss's validation winner trains with seeds {sweep.winner_seeds}.")


class Progress(Protocol):
    def show(self, index: int, message: Message) -> None: ...


ProgressOf = Callable[
    [Sequence[str], Sequence[Job]], AbstractContextManager[Progress]
]  # takes labels and jobs


class SweepProgress(Bar):
    """One bar over the epochs of all the jobs, and a line as each ends."""

    def __init__(self, labels: Sequence[str], jobs: Sequence[Job]) -> None:
        self._labels, self._ended = labels, 0
        self._goals = [job.until or job.config["trainer"]["max_epochs"] for job in jobs]
        self._reached = [0.0] * len(jobs)
        super().__init__(sum(self._goals))

    def show(self, index: int, message: Message) -> None:
        match message:
            case Started(trial):
                self._reached[index] = trial.epochs
                self.total -= trial.epochs
            case Stepped(done):
                self.move(
                    self.done + done - self._reached[index], f"{self._ended} of {len(self._labels)} trials"
                )
                self._reached[index] = done
            case Ended(state) if state != "busy":
                self._ended += 1
                self.total -= self._goals[index] - self._reached[index]
                line = f"[{self._ended}/{len(self._labels)}] {self._labels[index]}: {_summary(message)}"
                console.print(f"{line}  {self.left}".rstrip())
                print(message.failure.traceback if message.failure else "", end="", file=sys.stderr)


def _summary(ended: Ended) -> str:
    if ended.failure:
        return f"failed. {ended.failure.message}"
    if not (trial := ended.trial):
        return ended.state
    state = f"paused after epoch {trial.epochs}" if ended.state == "paused" else ended.state
    return f"{state}, validation {trial.select} {number((trial.val or {}).get(trial.select))}"


def print_ranking(trials: Mapping[str, Trial]) -> None:
    """Validation scores only: test scores are for each loss's winner, in the report."""
    labels = {trial.folder: label for label, trial in trials.items()}
    winners = {trial.folder for trial in winning_trials(trials.values())}
    if finished := best_first(trial for trial in trials.values() if trial.status == "finished"):
        keys = list(dict.fromkeys([finished[0].select, "accuracy", "nmi", "recall@1"]))
        rows = [
            [
                f"{place}{'*' * (trial.folder in winners)}",
                labels[trial.folder],
                *(number(trial.score("val", key)) for key in keys),
                trial.id,
            ]
            for place, trial in enumerate(finished, 1)
        ]
        console.print(f"\nFinished trials, by validation {keys[0]}. A star marks each loss's best setting.")
        print_table(["#", "trial", *keys, "id"], rows, text_columns=2)
    if stopped := sum(trial.state == "stopped" for trial in trials.values()):
        console.print(f"{stopped} more were stopped early, and are not ranked.")
