"""Against a real Slurm: sudo scripts/slurm .venv/bin/pytest tests/sweeps/test_slurm.py"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from losslab.data.cifar_classes import CIFAR10
from tests.data.samples import write_images
from tests.running import ROOT, assert_same_trial, command, ended, results, start, train, wait_for

pytestmark = pytest.mark.skipif("LOSSLAB_SLURM" not in os.environ, reason="run it through scripts/slurm")

SLURM = ("hydra/launcher=submitit_slurm", "trainer.threads=1", "-m")


@pytest.mark.parametrize(
    "disturb",
    [
        ["srun", "--partition=urgent", "--ntasks=2", "true"],
        ["scancel", "--signal=USR2", "--name=losslab"],  # what Slurm sends ahead of the time limit
    ],
    ids=["pre-empted", "out of time"],
)
def test_a_requeued_job_continues_to_the_same_result(disturb, tmp_path):
    waiting, study = tmp_path / "waiting", tmp_path / "study"
    sweep = ("loss=ce,unruly", "hydra.launcher.name=losslab", "hydra.launcher.max_num_timeout=3", *SLURM)
    process = start(study, *sweep, env={"TRICK": "wait", "WAITING": str(waiting)})
    wait_for(waiting, process)
    subprocess.run(disturb, check=True)
    run = ended(process)
    assert run.returncode == 0, run.stderr
    assert any(
        "Requeue" in log.read_text() or "PREEMPTION" in log.read_text()
        for log in study.glob(".launcher/**/*_log.*")
    )
    assert len(results(study)) == 2
    for folder, result in results(study).items():
        assert_same_trial(folder, train(tmp_path / "alone", f"loss={result['settings']['loss.name']}").folder)


def test_one_trial_spans_two_tasks_as_it_would_two_nodes(tmp_path):
    run = command(tmp_path / "a", "trainer.num_nodes=2", "hydra.launcher.tasks_per_node=2", *SLURM)
    assert run.returncode == 0, run.stderr
    assert command(tmp_path / "b", "trainer.devices=2").returncode == 0
    assert_same_trial(*results(tmp_path / "a"), *results(tmp_path / "b"))


def queue():
    listed = subprocess.run(
        ["squeue", "--noheader", "--array", "--format=%i"], capture_output=True, text=True
    )
    return listed.stdout.split()


def submitted(study):
    return len(list(study.glob(".launcher/.submitit/*/*_submitted.pkl")))


def test_the_manuals_command_as_it_stands_with_relative_paths(tmp_path):
    """The cache holds a miniature in CIFAR-10's place."""
    counts = {f"{split}/{name}": count for split, count in (("train", 3), ("test", 1)) for name in CIFAR10}
    write_images(tmp_path / "cache" / "cifar10", counts, size=(32, 32))
    page = (ROOT / "docs" / "sweeps.md").read_text(encoding="utf-8")
    typed = re.search(r"^python train.py -m hydra/launcher=submitit_slurm(.*\\\n)*.*", page, re.MULTILINE)[0]
    (tmp_path / "train.py").symlink_to(ROOT / "train.py")
    env = os.environ | {
        "LOSSLAB_CACHE": "cache",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    for line in (
        f"{typed} trainer.max_epochs=1 model=resnet32 data.root=cache/cifar10",
        "losslab report outputs",
    ):
        subprocess.run(line, shell=True, cwd=tmp_path, env=env, check=True, timeout=600)
    assert [each["status"] for each in results(tmp_path / "outputs").values()] == ["finished"] * 6
    assert "3 seeds" in (tmp_path / "outputs" / "report" / "verdict.txt").read_text()
    assert submitted(tmp_path / "outputs") == 6  # in two arrays, since this Slurm allows four jobs in one
    assert max(path.stat().st_size for path in tmp_path.glob("outputs/.launcher/**/*.pkl")) < 20_000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_leaves_no_job_and_after_a_kill_none_is_queued_twice(number, tmp_path):
    waiting, study, sweep = tmp_path / "waiting", tmp_path / "study", ("loss=unruly", "seed=0,1,2", *SLURM)
    process = start(study, *sweep, env={"TRICK": "wait", "WAITING": str(waiting)})
    wait_for(waiting, process)
    process.send_signal(number)
    ended(process)
    if number == signal.SIGINT:
        for _ in range(80):
            time.sleep(0.5 * bool(queue()))
        assert queue() == []
    run = command(study, *sweep)
    assert run.returncode == 0, run.stderr
    assert [each["status"] for each in results(study).values()] == ["finished"] * 3
    assert number == signal.SIGINT or submitted(study) == 3


def test_one_cancelled_job_costs_only_itself(tmp_path):
    process = start(tmp_path, "seed=0,1,2", *SLURM)
    while len(jobs := queue()) < 3:
        time.sleep(0.1)
    subprocess.run(["scancel", max(jobs)], check=True)
    run = ended(process)
    assert (run.returncode, "1 of 3 jobs were cancelled" in run.stderr) == (1, True)
    assert [each["status"] for each in results(tmp_path).values()] == ["finished"] * 2
    assert command(tmp_path, "seed=0,1,2", *SLURM).returncode == 0
    assert (len(results(tmp_path)), submitted(tmp_path)) == (3, 4)
