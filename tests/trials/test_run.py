import os
import resource
import shutil
import signal

import pytest
import torch
import yaml
from sklearn.metrics import f1_score

from losslab.scoreboard import METRICS
from losslab.trials.folder import claim
from losslab.trials.identity import identify
from losslab.trials.interrupts import Interrupted
from tests.running import (
    assert_same_trial,
    attempt,
    command,
    config,
    ended,
    results,
    rows,
    start,
    train,
    wait_for,
)

FILES = {"config.yaml", "result.json", "history.csv", "predictions.csv", "details.json", "model.safetensors"}


def test_a_run_prints_its_data_scores_and_folder_and_nothing_else(tmp_path):
    run = command(tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    ((folder, result),) = results(tmp_path).items()
    assert all(word in run.stdout for word in ("fashion_sample", str(folder), *METRICS))
    assert {file.name for file in folder.iterdir()} == FILES
    assert (result["format"], result["status"], result["seed"]) == (1, "finished", 0)
    assert yaml.safe_load((folder / "config.yaml").read_text()) == config(tmp_path)
    answers = [(row["label"], row["predicted"]) for row in rows(folder / "predictions.csv")]
    assert result["test"]["f1"] == pytest.approx(f1_score(*zip(*answers, strict=True), average="macro"))
    assert "Reusing" in command(tmp_path).stdout
    assert results(tmp_path) == {folder: result}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_seed_repeats_exactly_whatever_ran_before(seed, tmp_path):
    first = train(tmp_path / "a", f"seed={seed}", "loss=triplet")
    other = train(tmp_path / "a", "seed=2", "loss=triplet")
    assert_same_trial(first.folder, train(tmp_path / "b", f"seed={seed}", "loss=triplet").folder)
    assert first.result["test"] != other.result["test"]


@pytest.mark.parametrize(
    "overrides",
    ["loss=margin trainer.precision=bf16 data.crop_padding=2", "optimizer=sgd loss=ldam_drw", "select=ece"],
)
def test_stopped_and_resumed_equals_uninterrupted(overrides, tmp_path):
    for until in (1, 3):
        stopped = train(tmp_path / "a", *overrides.split(), until=until)
        assert (stopped.result["status"], stopped.result["test"]) == ("interrupted", None)
        assert torch.load(stopped.folder / "last.ckpt", weights_only=True)["epoch"] == until
    resumed, straight = (train(tmp_path / name, *overrides.split()) for name in "ab")
    assert_same_trial(resumed.folder, straight.folder)
    assert resumed.result["run_id"] == stopped.result["run_id"]


def test_the_stored_model_is_the_best_epochs_also_after_a_resume(tmp_path):
    overrides = ("select=ece", "optimizer.lr=0.0005", "scheduler=constant")
    train(tmp_path, *overrides, until=3)
    outcome = train(tmp_path, *overrides)
    best = min(outcome.history, key=lambda row: row["val_ece"])
    assert outcome.result["best_epoch"] == best["epoch"] < 3
    assert outcome.result["val"]["nll"] == pytest.approx(best["val_nll"])


def test_a_diverged_run_fails_and_names_the_epoch(tmp_path):
    assert "diverged at epoch 3" in attempt(tmp_path, "loss=unruly", "loss.trick=diverge").message
    (result,) = results(tmp_path).values()
    assert (result["status"], result["epochs"], result["test"]) == ("failed", 2, None)


@pytest.mark.parametrize(
    ("number", "status", "recorded"),
    [
        (signal.SIGINT, 130, "interrupted"),
        (signal.SIGTERM, 143, "interrupted"),
        (signal.SIGKILL, -9, "running"),
    ],
)
def test_a_signal_loses_the_current_epoch_alone(number, status, recorded, tmp_path):
    waiting = tmp_path / "waiting"
    process = start(tmp_path / "a", "loss=unruly", env={"TRICK": "wait", "WAITING": str(waiting)})
    wait_for(waiting, process)
    assert attempt(tmp_path / "a", "loss=unruly").state == "busy"
    os.killpg(process.pid, number)
    run = ended(process)
    assert run.returncode == status
    assert "Traceback" not in run.stderr
    assert [(each["status"], each["epochs"]) for each in results(tmp_path / "a").values()] == [(recorded, 2)]
    assert_same_trial(*(train(tmp_path / name, "loss=unruly").folder for name in "ab"))


@pytest.mark.parametrize(("until", "file"), [(1, "last.ckpt"), (3, "model.safetensors")])
def test_a_full_disk_is_named_and_spoils_nothing(until, file, tmp_path):
    folder = train(tmp_path / "a", until=until).folder
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        outcome = attempt(tmp_path / "a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (outcome.state, outcome.traceback) == ("failed", "")
    assert f"Cannot write {folder / file}" in outcome.message
    assert {each.name for each in folder.iterdir()} == {
        "config.yaml",
        "result.json",
        "history.csv",
        "last.ckpt",
    }
    assert_same_trial(*(train(tmp_path / name).folder for name in "ab"))


def test_a_rerun_keeps_the_old_result_until_it_has_a_new_one(tmp_path, monkeypatch):
    folder = train(tmp_path, "loss=unruly").folder
    (folder / "notes.txt").write_text("mine")
    before = results(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("TRICK", "interrupt")
        with pytest.raises(Interrupted):
            train(tmp_path, "loss=unruly", "rerun=true")
    assert results(tmp_path) == before
    assert train(tmp_path, "loss=unruly", "rerun=true").state == "finished"
    assert results(tmp_path)[folder]["run_id"] != before[folder]["run_id"]
    assert {each.name for each in tmp_path.iterdir()} == {folder.name, ".locks"}
    assert {each.name for each in folder.iterdir()} == FILES | {"notes.txt"}


def test_a_kill_while_a_rerun_moves_in_is_made_good(tmp_path):
    folder = train(tmp_path).folder
    shutil.copytree(folder, tmp_path / f".{folder.name}.rerun")
    folder.rename(tmp_path / f".{folder.name}.old")
    with claim(identify(config(tmp_path))):
        assert results(tmp_path)[folder]["status"] == "finished"


@pytest.mark.parametrize("file", ["last.ckpt", "result.json"])
def test_a_damaged_file_is_named(file, tmp_path):
    path = train(tmp_path, until=1).folder / file
    path.write_bytes(path.read_bytes()[:200])
    assert f"{path} is damaged" in attempt(tmp_path).message
