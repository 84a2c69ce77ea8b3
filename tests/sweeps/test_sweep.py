import os
import re
import signal
from collections import Counter

import pytest

from losslab import cli
from losslab.trials.identity import forget_files, identify
from losslab.trials.job import Job
from losslab.trials.run import run_job
from tests.data.samples import write_images
from tests.running import (
    arguments,
    assert_same_trial,
    config,
    ended,
    here,
    results,
    start,
    train,
    wait_for,
)
from tests.tracking.recorded import recorded_runs


def trained(run):
    return len(re.findall(r"^\[\d+/\d+\] .*: finished", run.stdout, re.MULTILINE))


def test_a_killed_sweep_continues_widens_and_ends_in_a_verdict(tmp_path, capfd):
    study, waiting = tmp_path / "study", tmp_path / "waiting"
    sweep = ("loss=ce,unruly", "seed=0,1", "-m")
    process = start(study, *sweep, env={"TRICK": "wait", "WAITING": str(waiting)})
    wait_for(waiting, process)
    os.kill(process.pid, signal.SIGKILL)  # the parent alone: its worker must not live on
    ended(process)
    assert [each["status"] for each in results(study).values()] == ["finished", "finished", "interrupted"]
    assert cli.run(["report", str(study)]) == 0
    assert "missing" in (study / "report" / "index.html").read_text()

    again = here(capfd, study, "loss=ce,unruly", "seed=0,1,2", "sweep.workers=2", "-m")
    assert (again.returncode, again.stderr, trained(again)) == (0, "", 4)
    assert "continue after epoch 2" in again.stdout
    for folder, result in results(study).items():
        alone = train(tmp_path / "alone", f"loss={result['settings']['loss.name']}", f"seed={result['seed']}")
        assert_same_trial(folder, alone.folder)
    scores = [
        float(value) for value in re.findall(r"^ \d+\*? +loss=\S+ seed=\d +(\S+)", again.stdout, re.MULTILINE)
    ]
    assert scores == sorted((round(each["val"]["f1"], 4) for each in results(study).values()), reverse=True)

    assert cli.run(["report", str(study)]) == 0
    assert "3 seeds" in capfd.readouterr().out  # the two losses are one and the same


def test_failures_are_recorded_here_and_in_wandb_and_the_rest_go_on(tmp_path, capfd):
    run = here(capfd, tmp_path, "loss=unruly", "loss.trick=raise,diverge,die,none", "logger=wandb", "-m")
    assert run.returncode == 1
    assert "3 of 4 trials failed" in run.stderr
    by_trick = {each["settings"]["loss.trick"]: each for each in results(tmp_path).values()}
    assert by_trick["none"]["status"] == "finished"
    assert "own_parts.py" in by_trick["raise"]["error"]["traceback"]
    for trick, words in {"raise": "ZeroDivisionError", "diverge": "epoch 3", "die": "killed"}.items():
        assert by_trick[trick]["status"] == "failed"
        assert words in by_trick[trick]["error"]["message"]
        assert by_trick[trick]["error"]["message"] in run.stderr
    killed = by_trick.pop("die")["run_id"]
    assert all(run.exit_code is None for run in recorded_runs(tmp_path) if run.id == killed)
    logged = {run.id: run for run in recorded_runs(tmp_path) if run.exit_code is not None}
    assert len(logged) == 4  # with the study's summary
    assert {run.group for run in logged.values()} == {tmp_path.name}
    for trick, result in by_trick.items():
        assert (logged[result["run_id"]].exit_code == 0) == (trick == "none")
    assert logged[by_trick["none"]["run_id"]].summary["test/f1"] == by_trick["none"]["test"]["f1"]


def test_two_sweeps_share_a_folder_and_train_nothing_twice(tmp_path):
    runs = [ended(each) for each in [start(tmp_path, "seed=range(6)", "-m") for _ in range(2)]]
    assert [(run.returncode, run.stderr) for run in runs] == [(0, "")] * 2
    assert sum(map(trained, runs)) == len(results(tmp_path)) == 6


@pytest.mark.usefixtures("no_workers")
def test_a_loss_may_have_its_own_number_of_tries(tmp_path, capfd):
    own = "+sweep.per_loss={ce:['sweep.trials=2'],focal:['loss.gamma=1,2,5','sweep.trials=4']}"
    search = ("sweep.search=bracket", "trainer.max_epochs=1", "-m")
    run = here(capfd, tmp_path, "loss=ce,focal", own, *search)
    tried = Counter(each["settings"]["loss.name"] for each in results(tmp_path).values())
    assert tried == {"ce": 2, "focal": 4}
    assert "tries 2 or 4 settings" in run.stdout


@pytest.mark.usefixtures("no_workers")
def test_halving_ranks_no_stopped_trial_and_its_winner_is_the_grids_own(tmp_path, capfd):
    sweep = (
        "loss.beta=range(1,9)",
        "trainer.max_epochs=8",
        "sweep.search=halving",
        "sweep.winner_seeds=[0,1]",
        "-m",
    )
    run = here(capfd, tmp_path / "a", *sweep)
    assert (run.returncode, run.stderr) == (0, "")
    found = results(tmp_path / "a")
    assert sum(each["epochs"] for each in found.values() if each["seed"] == 0) <= 8 * 8 / 4
    assert sum(each["stopped"] and each["test"] is None for each in found.values()) == 7
    assert "7 more were stopped" in run.stdout
    for folder, result in found.items():
        if not result["stopped"]:
            same = (
                f"loss.beta={result['settings']['loss.beta']}",
                f"seed={result['seed']}",
                "trainer.max_epochs=8",
            )
            assert_same_trial(folder, train(tmp_path / "b", *same).folder)
    assert cli.run(["train", *arguments(tmp_path / "a", *sweep)]) == 0
    assert results(tmp_path / "a") == found


def test_submitit_runs_a_sweep_into_a_relative_folder_and_keeps_a_failure_to_itself(
    tmp_path, capfd, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run = here(
        capfd,
        "a",
        "hydra/launcher=submitit_local",
        "loss=unruly",
        "loss.trick=none,die",
        "-m",
    )
    assert run.returncode == 1
    assert "1 of 2 trials failed" in run.stderr
    alone = train(tmp_path / "b", "loss=unruly").folder
    assert_same_trial(tmp_path / "a" / alone.name, alone)
    assert {each.name for each in tmp_path.iterdir()} == {"a", "b"}


def test_one_trial_spans_the_tasks_of_a_submitit_job(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    nodes = ("trainer.num_nodes=2", "hydra/launcher=submitit_local", "hydra.launcher.tasks_per_node=2")
    run = here(capfd, tmp_path, *nodes, "-m")
    assert run.returncode == 0, run.stderr
    (result,) = results(tmp_path).values()
    assert (result["status"], result["device"][:3], result["samples"]["test"]) == ("finished", "2 x", 101)


@pytest.mark.usefixtures("no_workers")
def test_an_interrupted_rerun_continues_and_the_next_starts_afresh(tmp_path, capsys, monkeypatch):
    study, sweep = tmp_path / "study", ("loss=ce,unruly", "rerun=true", "-m")
    first = {train(study, f"loss={loss}").run_id for loss in ("ce", "unruly")}
    with monkeypatch.context() as patch:
        patch.setenv("TRICK", "interrupt")
        assert cli.run(["train", *arguments(study, *sweep)]) == 130
    capsys.readouterr()
    assert cli.run(["train", *arguments(study, *sweep)]) == 0
    assert re.search(
        r"loss=ce +finished: reuse\s+loss=unruly +continue after epoch 2", capsys.readouterr().out
    )
    assert not first & {each["run_id"] for each in results(study).values()}
    assert cli.run(["train", "--dry-run", *arguments(study, *sweep)]) == 0
    assert "0 of them finished" in capsys.readouterr().out


def test_a_job_on_other_images_than_were_planned_trains_nothing(tmp_path):
    photos = write_images(tmp_path / "photos", {"a": 9, "b": 9})
    composed = config(tmp_path / "study", "data=folder", f"data.root={photos}", "data.image_size=28")
    planned = identify(composed)
    (photos / "a" / "0.png").unlink()
    forget_files()
    assert run_job(Job(composed, planned=planned)).state == "outdated"
    assert not (tmp_path / "study").exists()


def test_submitit_local_refuses_to_hide_the_gpus(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    sweep = arguments(tmp_path, "hydra/launcher=submitit_local", "trainer.accelerator=auto", "-m")
    assert cli.run(["train", *sweep]) == 1
    assert "cannot share out this machine's GPUs" in capsys.readouterr().err
