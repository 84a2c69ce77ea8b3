"""One trial from the command line. It trains in a worker, so that even a kill gets a message."""

import math
import sys
from contextlib import ExitStack

from losslab.data.parallel import threads_if_busy
from losslab.sweeps.pool import Pool, Slot
from losslab.terminal import Bar, console, number, print_result
from losslab.trials.job import Ended, EpochEnded, Job, Message, Started, Stepped


def train_one(job: Job) -> Ended:
    config = job.config
    epochs, select = config["trainer"]["max_epochs"], config["select"]
    bar, waiting, latest = None, False, ""

    def on_message(index: int, message: Message) -> None:
        nonlocal bar, waiting, latest
        match message:
            case Started(trial, header):
                console.print("\n".join(header))
                if trial.epochs:
                    console.print(f"Continuing after epoch {trial.epochs}.")
                bar = stack.enter_context(Bar(epochs, trial.epochs))
            case Stepped(done) if bar:
                bar.move(done, f"epoch {math.ceil(done)}/{epochs}  {latest}")
            case EpochEnded(epoch):
                latest = f"loss {epoch.train_loss:.4f}, validation {select} {number(epoch.val[select])}"
                if bar and not console.is_terminal:
                    console.print(f"epoch {epoch.epoch}/{epochs}: {latest}  {bar.left}".rstrip())
            case Ended("busy") if not waiting:
                console.print("Another process is training this trial. Waiting for it.")
                waiting = True

    with Pool([Slot(threads=threads_if_busy())]) as pool:
        with ExitStack() as stack:
            (ended,) = pool.run([job], on_message)
        if ended.failure:
            print(ended.failure.traceback, end="", file=sys.stderr)
        elif ended.state == "rehearsed":
            console.print(
                "Training, validation and test all ran. With trainer.fast_dev_run, nothing is stored."
            )
        elif ended.trial:
            if ended.state == "reused":
                console.print(
                    f"Reusing a finished trial of {config['loss']['name']} on {config['data']['name']}. "
                    "Add rerun=true to train it again."
                )
            print_result(ended.trial)
    return ended
