"""Running small trials for tests: in this process, or as a user does."""

import csv
import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from losslab import cli
from losslab.config.compose import Composer
from losslab.trials.job import Job
from losslab.trials.run import run_job

ROOT = Path(__file__).parents[1]
OWN = ROOT / "tests" / "own"
SMALL = (
    *("model=tiny", "data.fraction=0.06", "data.max_eval=101", "data.batch_size=50"),
    *("trainer.max_epochs=4", "trainer.accelerator=cpu", "trainer.precision=fp32"),
)


@cache
def composer():
    return Composer([OWN])


def small(*overrides):
    """The later of two overrides of one key counts."""
    return list({each.partition("=")[0]: each for each in (*SMALL, *overrides)}.values())


def config(folder, *overrides):
    return composer().compose(small(f"output_dir={folder}", *overrides))


def attempt(folder, *overrides, until=None, rerun=None):
    return run_job(Job(config(folder, *overrides), until, rerun))


def train(folder, *overrides, **options):
    outcome = attempt(folder, *overrides, **options)
    assert not outcome.failure, outcome.failure.traceback or outcome.failure.message
    return outcome.trial


def refusal(folder, *overrides):
    """The message of a trial that fails without a traceback."""
    failure = attempt(folder, *overrides).failure
    assert failure
    assert not failure.traceback, failure.traceback
    return failure.message


def arguments(folder, *given):
    flags = [each for each in given if "=" not in each]
    overrides = small(f"output_dir={folder}", *(each for each in given if "=" in each))
    return ["--config-dir", str(OWN), *overrides, *flags]


def start(folder, *given, env=None, **options):
    return subprocess.Popen(
        [sys.executable, ROOT / "train.py", *arguments(folder, *given)],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def ended(process):
    out, err = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def command(folder, *given, **options):
    return ended(start(folder, *given, **options))


def here(capfd, folder, *given):
    """Like `command`, without the seconds that a new process spends on imports."""
    capfd.readouterr()
    status = cli.run(["train", *arguments(folder, *given)])
    return subprocess.CompletedProcess(given, status, *capfd.readouterr())


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, ended(process)
        time.sleep(0.05)


def results(folder):
    return {path.parent: json.loads(path.read_text()) for path in sorted(folder.glob("[!.]*/result.json"))}


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_same_trial(one, other):
    """Bit for bit, but for the timings."""
    weights = [load_file(folder / "model.safetensors") for folder in (one, other)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert rows(one / "predictions.csv") == rows(other / "predictions.csv")
    histories = [
        [
            {key: cell for key, cell in row.items() if "seconds" not in key}
            for row in rows(folder / "history.csv")
        ]
        for folder in (one, other)
    ]
    assert histories[0] == histories[1]
