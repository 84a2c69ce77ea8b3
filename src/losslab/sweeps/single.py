"""One trial from the command line. It trains in a worker, so that even a kill gets a message."""

import math
import sys
from contextlib import ExitStack

from losslab.config.compose import Config
from losslab.config.schema import RunSettings, check
from losslab.errors import UserError
from losslab.sweeps.pool import Event, Pool, Slot
from losslab.terminal import Bar, console, number, print_result
from losslab.trials.trial import Job, Outcome, Started


def train_one(config: Config) -> None:
    run = check(RunSettings, config)
    epochs, bar, waiting = run.trainer.max_epochs, None, False
    latest = ""

    def listen(index: int, event: Event) -> None:
        nonlocal bar, waiting, latest
        if isinstance(event, Started):
            console.print("\n".join(event.header))
            if event.epochs_done:
                console.print(f"Continuing after epoch {event.epochs_done}.")
            bar = stack.enter_context(Bar(epochs, event.epochs_done))
        elif isinstance(event, Outcome):
            if event.state == "busy" and not waiting:
                console.print("Another process is training this trial. Waiting for it.")
                waiting = True
        elif isinstance(event, dict):
            score = number(event[f"val_{run.select}"])
            latest = f"loss {event['train_loss']:.4f}, validation {run.select} {score}"
            if bar and not console.is_terminal:
                console.print(f"epoch {event['epoch']}/{epochs}: {latest}  {bar.left}".rstrip())
        elif bar:
            bar.move(event, f"epoch {math.ceil(event)}/{epochs}  {latest}")

    with Pool([Slot()]) as pool:
        with ExitStack() as stack:
            outcome = pool.run([Job(config)], listen)[0]
        if outcome.state == "failed":
            print(outcome.traceback, end="", file=sys.stderr)
            raise UserError(outcome.message)
        if outcome.state == "reused":
            console.print(
                f"Reusing a finished trial of {config['loss']['name']} on {config['data']['name']}. "
                "Add rerun=true to train it again."
            )
        if outcome.folder:
            print_result(outcome.result, outcome.folder)
