"""A sweep from the command line: its plan, its progress and its ranking."""

import hashlib
import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from losslab.config.schema import RunSettings, check
from losslab.errors import UserError
from losslab.storage.atomic import write_json
from losslab.storage.version import FORMAT
from losslab.sweeps.checks import check_trials
from losslab.sweeps.launcher import Launcher
from losslab.sweeps.machine import divide
from losslab.sweeps.plan import Point
from losslab.sweeps.pool import Event, Pool
from losslab.sweeps.search import SEARCHES, Cell, Rungs, Setting, cell_merit, contests
from losslab.terminal import Bar, console, number, print_table, short
from losslab.trials.build import build
from losslab.trials.folder import read_history, stored_outcome
from losslab.trials.identity import identify
from losslab.trials.record import record_failure
from losslab.trials.trial import Job, Outcome, Started


class Study:
    def __init__(self, points: Sequence[Point], launcher: Launcher | None) -> None:
        self.launcher = launcher
        self.run = check(RunSettings, points[0].config)
        if len({point.config["output_dir"] for point in points}) > 1:
            raise UserError("output_dir must be the same for all of a sweep's trials.")
        self.cells: dict[Path, Cell] = {}
        self.field = contests(dict.fromkeys(self._cell(point) for point in points))
        self.folder = next(iter(self.cells)).parent
        self.outcomes: dict[Cell, Outcome] = {}
        self._plan_name = hashlib.sha256(json.dumps([path.name for path in self.cells]).encode()).hexdigest()[
            :12
        ]
        self._asked: dict[Cell, None] = {}

    def _cell(self, point: Point) -> Cell:
        trial = identify(point.config, elsewhere=self.launcher is not None)
        return self.cells.setdefault(trial.folder, Cell(trial, point.swept))

    def print_plan(self) -> list[Cell]:
        """Gives the cells that are not finished."""
        pending, rows = [], []
        for cell in self.cells.values():
            state = "finished: reuse"
            if stored_outcome(cell.trial) is None:
                pending.append(cell)
                done = 0 if self.run.rerun else len(read_history(cell.trial.folder))
                state = f"continue after epoch {done}" if done else "train"
            rows.append([cell.label, state])
        data = ", ".join(dict.fromkeys(cell.trial.config["data"]["name"] for cell in self.cells.values()))
        console.print(
            f"Plan: {len(rows)} trials on {data} in {short(self.folder)}, "
            f"{len(rows) - len(pending)} of them finished."
        )
        print_table(["trial", "to do"], rows, text_columns=2)
        sweep = self.run.sweep
        if sweep.search == "halving":
            rungs = Rungs.fitting(self.field)
            console.print(
                f"Halving keeps one setting in {rungs.cut} after epochs {rungs.epochs[:-1]}: "
                f"{rungs.cost:,} of the grid's {len(rows) * rungs.epochs[-1]:,} epochs."
            )
        if sweep.search == "coordinate":
            console.print("The coordinate search trains some of these, varying one key at a time.")
        if sweep.winner_seeds:
            console.print(f"Then each loss's validation winner trains with seeds {sweep.winner_seeds}.")
        return pending

    def conduct(self, pending: list[Cell]) -> None:
        with ExitStack() as stack:
            runner: Launcher | Pool
            if self.launcher:
                runner = self.launcher
            else:
                trials = len(self.cells) + len(self.field) * len(self.run.sweep.winner_seeds)
                runner = stack.enter_context(Pool(divide(self.run, trials)))
                runner.warm_up(sum(cell.trial.config["trainer"]["devices"] == 1 for cell in pending))
            check_trials([cell.trial for cell in pending])
            self._runner = runner
            winners = SEARCHES[self.run.sweep.search](self.field, self._train)
            self._train([cell for winner in winners for cell in self._further_seeds(winner)], None)
            self._print_ranking()
        build(self.run.logger, "logger").summarize(self.folder)
        console.print(f"For the verdict: losslab report {short(self.folder)}")
        if failed := [(cell, each) for cell, each in self.outcomes.items() if each.state == "failed"]:
            lines = [f"  {cell.label}: {outcome.message}" for cell, outcome in failed]
            count = (
                f"{len(failed)} of {len(self.outcomes)} trials failed; each result.json has the traceback."
            )
            raise UserError("\n".join([count, *lines]))

    def _further_seeds(self, winner: Setting) -> list[Cell]:
        first = winner[0]
        swept = tuple(each for each in first.swept if not each.startswith("seed="))
        points = [
            Point(first.trial.config | {"seed": seed}, (*swept, f"seed={seed}"))
            for seed in self.run.sweep.winner_seeds
        ]
        return [cell for cell in dict.fromkeys(map(self._cell, points)) if cell not in self.outcomes]

    def _train(self, cells: Sequence[Cell], until: int | None) -> dict[Cell, Outcome]:
        self._asked |= dict.fromkeys(cells)
        self._write_plan()
        pending = []
        for cell in cells:
            if stored := stored_outcome(cell.trial, until):
                self.outcomes[cell] = stored
            else:
                pending.append(cell)
        if pending:
            self._run(pending, until)
            self._write_plan()
        return {cell: self.outcomes[cell] for cell in cells}

    def _run(self, cells: list[Cell], until: int | None) -> None:
        goals = [until or cell.trial.config["trainer"]["max_epochs"] for cell in cells]
        starts, gains, ended = [0] * len(cells), [0.0] * len(cells), 0
        if self.launcher:
            console.print(
                f"Submitting {len(cells)} jobs. Their logs are in {short(self.folder / '.launcher')}."
            )

        def listen(index: int, event: Event) -> None:
            nonlocal ended
            cell, before = cells[index], gains[index]
            if isinstance(event, Started):
                starts[index] = event.epochs_done
                bar.total -= event.epochs_done
            elif isinstance(event, float):
                gains[index] = event - starts[index]
                bar.move(bar.done + gains[index] - before, f"{ended} of {len(cells)} trials")
            elif isinstance(event, Outcome) and event.state != "busy":
                ended += 1
                bar.total -= goals[index] - starts[index] - before
                self.outcomes[cell] = event
                if event.state == "failed" and event.folder is None:
                    record_failure(cell.trial, event.message, event.traceback)
                console.print(
                    f"[{ended}/{len(cells)}] {cell.label}: {self._summary(event)}  {bar.left}".rstrip()
                )
                print(event.traceback, end="", file=sys.stderr)

        with Bar(sum(goals)) as bar:
            self._runner.run([Job(cell.trial.config, until) for cell in cells], listen)

    def _summary(self, outcome: Outcome) -> str:
        if outcome.state == "failed":
            return f"failed. {outcome.message}"
        state = f"paused after epoch {len(outcome.history)}" if outcome.state == "stopped" else outcome.state
        select = outcome.result["settings"]["select"]
        return f"{state}, validation {select} {number(outcome.result['val'][select])}"

    def _write_plan(self) -> None:
        """So that a report can tell which trials are missing. Where one has run, its own word counts."""
        trials = []
        for cell in self._asked:
            outcome = self.outcomes.get(cell) or Outcome("planned")
            trials.append(
                {
                    "folder": (outcome.folder or cell.trial.folder).name,
                    "settings": cell.trial.settings,
                    "identity": outcome.result.get("identity", cell.trial.identity),
                }
            )
        write_json(self.folder / ".plans" / f"{self._plan_name}.json", {"format": FORMAT, "trials": trials})

    def _print_ranking(self) -> None:
        """Validation scores only: test scores are for each loss's winner, in the report."""
        finished = [(cell, outcome) for cell, outcome in self.outcomes.items() if outcome.done]
        finished.sort(key=lambda pair: -cell_merit(*pair))
        keys = list(dict.fromkeys([self.run.select, "accuracy", "nmi", "recall@1"]))
        rows = [
            [str(rank), cell.label, *(number(each.result["val"][key]) for key in keys), each.result["id"]]
            for rank, (cell, each) in enumerate(finished, 1)
        ]
        if rows:
            console.print(f"\nFinished trials, by validation {self.run.select}:")
            print_table(["#", "trial", *keys, "id"], rows, text_columns=2)
        if stopped := sum(outcome.state == "stopped" for outcome in self.outcomes.values()):
            console.print(f"{stopped} more were stopped early, and are not ranked.")
