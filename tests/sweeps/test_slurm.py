"""Against a real Slurm: sudo scripts/slurm .venv/bin/pytest tests/sweeps/test_slurm.py"""

import os
import subprocess

import pytest

from tests.running import assert_same_trial, command, ended, results, start, train, wait_for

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
