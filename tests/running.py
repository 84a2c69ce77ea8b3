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

from losslab.config.compose import Composer
from losslab.trials.run import run_job
from losslab.trials.trial import Job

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


def attempt(folder, *overrides, until=None):
    return run_job(Job(config(folder, *overrides), until))


def train(folder, *overrides, until=None):
    outcome = attempt(folder, *overrides, until=until)
    assert outcome.state != "failed", outcome.traceback or outcome.message
    return outcome


def start(folder, *arguments, env=None, **options):
    flags = [each for each in arguments if "=" not in each]
    overrides = small(f"output_dir={folder}", *(each for each in arguments if "=" in each))
    return subprocess.Popen(
        [sys.executable, ROOT / "train.py", "--config-dir", OWN, *overrides, *flags],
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


def command(folder, *arguments, **options):
    return ended(start(folder, *arguments, **options))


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
