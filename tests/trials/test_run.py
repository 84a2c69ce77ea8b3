import os
import resource
import shutil
import signal

import pytest
import torch
import yaml
from sklearn.metrics import f1_score, log_loss

from losslab.interrupts import Interrupted
from losslab.metrics.scores import score
from losslab.records.images import Answers, ImageKeys, read_images
from losslab.terminal import SHOWN
from losslab.trials.build import build_data
from losslab.trials.folder import claim
from losslab.trials.identity import identify
from losslab.trials.job import Job, Started
from losslab.trials.run import run_job
from tests.running import (
    assert_same_trial,
    attempt,
    command,
    config,
    ended,
    here,
    refusal,
    results,
    rows,
    start,
    train,
    wait_for,
)

FILES = {"config.yaml", "result.json", "history.csv", "predictions.csv", "details.json", "images.npz"}
FILES |= {"model.safetensors"}


@pytest.mark.usefixtures("no_workers")
def test_a_run_prints_its_data_scores_and_folder_and_nothing_else(tmp_path, capfd):
    run = command(tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    ((folder, result),) = results(tmp_path).items()
    assert all(word in run.stdout for word in ("fashion_sample", str(folder), *SHOWN))
    assert {file.name for file in folder.iterdir()} == FILES
    assert (result["format"], result["status"], result["seed"]) == (2, "finished", 0)
    assert yaml.safe_load((folder / "config.yaml").read_text()) == config(tmp_path)
    answers = [(row["label"], row["predicted"]) for row in rows(folder / "predictions.csv")]
    assert result["test"]["f1"] == pytest.approx(f1_score(*zip(*answers, strict=True), average="macro"))
    assert "Reusing" in here(capfd, tmp_path).stdout
    assert results(tmp_path) == {folder: result}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_seed_repeats_exactly_whatever_ran_before(seed, tmp_path):
    first = train(tmp_path / "a", f"seed={seed}", "loss=triplet")
    other = train(tmp_path / "a", "seed=2", "loss=triplet")
    assert_same_trial(first.folder, train(tmp_path / "b", f"seed={seed}", "loss=triplet").folder)
    assert first.test != other.test


@pytest.mark.parametrize(
    "overrides",
    [
        "loss=margin trainer.precision=bf16 data.crop_padding=2",
        "optimizer=sgd loss=ldam_drw",
        "select=ece",
        "data.mixup=1 data.sampler=weighted +data.transform._target_=torchvision.transforms.v2.RandomInvert",
    ],
)
def test_stopped_and_resumed_equals_uninterrupted(overrides, tmp_path):
    for until in (1, 3):
        stopped = train(tmp_path / "a", *overrides.split(), until=until)
        assert (stopped.status, stopped.test) == ("interrupted", None)
        checkpoint = torch.load(stopped.folder / "last.ckpt", weights_only=True)
        assert (checkpoint["epoch"] + 1, checkpoint["global_step"]) == (until, 6 * until)
    resumed, straight = (train(tmp_path / name, *overrides.split()) for name in "ab")
    assert_same_trial(resumed.folder, straight.folder)
    assert resumed.run_id == stopped.run_id


def test_the_stored_model_is_the_best_epochs_also_after_a_resume(tmp_path):
    overrides = ("select=ece", "optimizer.lr=0.0005", "scheduler=constant")
    train(tmp_path, *overrides, until=3)
    trial = train(tmp_path, *overrides)
    best = min(trial.history, key=lambda epoch: epoch.val["ece"])
    assert trial.best_epoch == best.epoch < 3
    assert trial.val["nll"] == pytest.approx(best.val["nll"])


def test_the_record_of_each_image_gives_the_scores_again(tmp_path):
    trial, dataset = train(tmp_path), build_data(config(tmp_path)["data"])[0]
    answers, keys = read_images(trial.folder, Answers), read_images(trial.folder, ImageKeys)
    assert score(answers) == trial.test
    assert log_loss(dataset.test.labels, answers.probabilities) == pytest.approx(
        trial.test["nll_scaled"], rel=1e-4
    )
    assert keys.train_hash.tolist() == dataset.train.digests.tolist()
    assert len(keys.group) == len(keys.test_hash) == len(set(keys.test_hash) - set(keys.seen))


def test_a_diverged_run_fails_and_names_the_epoch(tmp_path):
    assert "diverged at epoch 3" in refusal(tmp_path, "loss=unruly", "loss.trick=diverge")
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
        message = refusal(tmp_path / "a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {folder / file}" in message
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
            train(tmp_path, "loss=unruly", rerun="second")
    assert results(tmp_path) == before
    assert attempt(tmp_path, "loss=unruly", rerun="second").state == "finished"
    assert attempt(tmp_path, "loss=unruly", rerun="second").state == "reused"
    assert results(tmp_path)[folder]["run_id"] != before[folder]["run_id"]
    assert {each.name for each in tmp_path.iterdir()} == {folder.name, ".locks"}
    assert {each.name for each in folder.iterdir()} == FILES | {"notes.txt"}


def test_a_kill_while_a_rerun_moves_in_is_made_good(tmp_path):
    folder = train(tmp_path).folder
    shutil.copytree(folder, tmp_path / f".{folder.name}.rerun")
    folder.rename(tmp_path / f".{folder.name}.old")
    with claim(identify(config(tmp_path))):
        assert results(tmp_path)[folder]["status"] == "finished"


@pytest.mark.parametrize(("rerun", "first_epoch"), [(None, 2), ("again", 0)])
def test_a_failed_trial_continues_unless_it_is_rerun(rerun, first_epoch, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRICK", "diverge")
        refusal(tmp_path, "loss=unruly")
    messages = []
    assert run_job(Job(config(tmp_path, "loss=unruly"), rerun=rerun), messages.append).state == "finished"
    assert [each.trial.epochs for each in messages if isinstance(each, Started)] == [first_epoch]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return train(tmp_path_factory.mktemp("undisturbed")).folder


@pytest.mark.parametrize(
    ("until", "file"),
    [
        *((None, name) for name in sorted(FILES)),
        *((2, name) for name in ("last.ckpt", "result.json", "history.csv")),
    ],
)
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_file_that_was_cut_short_is_named_kept_aside_and_made_again(
    until, file, kept, undisturbed, tmp_path, capsys
):
    if until:
        train(tmp_path, until=until)
    else:
        shutil.copytree(undisturbed, tmp_path / undisturbed.name)
    path = tmp_path / undisturbed.name / file
    path.write_bytes(left := path.read_bytes()[: int(kept * path.stat().st_size)])
    assert_same_trial(train(tmp_path).folder, undisturbed)
    assert str(path) in capsys.readouterr().err
    assert [each.read_bytes() for each in tmp_path.glob(f".damaged/*/{file}")] == [left]


def test_a_record_from_a_newer_losslab_is_left_alone(tmp_path):
    path = train(tmp_path).folder / "result.json"
    path.write_text(newer := path.read_text().replace('"format": 2', '"format": 99'))
    assert "upgrade losslab" in refusal(tmp_path)
    assert path.read_text() == newer


def test_a_restart_in_another_precision_says_why(tmp_path, capsys):
    train(tmp_path, "trainer.precision=bf16", until=1)
    train(tmp_path, until=1)
    assert "that was in bf16. To use it, set trainer.precision=bf16" in capsys.readouterr().err
