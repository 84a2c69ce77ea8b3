"""`losslab compare`, from images to a model."""

import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file
from sklearn.metrics import f1_score

import losslab
from losslab import cli
from losslab.compare.request import Clock
from losslab.inference import Predictor
from losslab.sweeps.pool import OutOfTimeError, Pool
from tests.compare.shades import write_shades
from tests.running import results, rows, train

LITTLE = (
    "sweep.trials=2",
    "data.folds=2",
    "trainer.max_epochs=3",
    "data.batch_size=16",
    "data.near_copies=false",
)


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    root = tmp_path_factory.mktemp("compare")
    write_shades(root / "photos", 30)
    start = train(
        root / "start", "model=sprintnet", "model.width=8", "optimizer=muon", "trainer.max_epochs=1"
    )
    model = (
        "model=sprintnet",
        "model.width=8",
        "model.pretrained=false",
        f"model.weights={start.folder}/model.safetensors",
    )
    given = [str(root / "photos"), *model, "model.freeze=backbone", "model.embedding_size=8", *LITTLE]
    return [
        "compare",
        *given,
        "experiment=photos/frozen",
        "sweep.winner_seeds=[1,2]",
        "--losses",
        "proxy_nca",
        "--minutes",
        "60",
    ]


def seeds_of(folder):
    return {(trial.loss, trial.fold, trial.seed, trial.state) for trial in losslab.load(folder).trials}


def whole(*seeds):
    return {
        (loss, fold, seed, "finished") for loss in ("ce", "proxy_nca") for fold in (0, 1) for seed in seeds
    }


@pytest.mark.usefixtures("no_workers")
def test_it_ends_with_a_score_a_report_and_a_model_that_stands_alone(arguments, tmp_path, capsys):
    study = tmp_path / "study"
    assert cli.run([*arguments, f"output_dir={study}", "--dry-run"]) == 0
    assert not results(study)
    assert cli.run([*arguments, f"output_dir={study}"]) == 0
    said = capsys.readouterr().out
    assert seeds_of(study) == whole(0, 1, 2)
    assert "a head on the frozen features of a pretrained sprintnet" in said
    assert (study / "report" / "index.html").exists()
    assert not list(study.glob("*/model.safetensors"))
    sizes = next(each["samples"] for each in results(study).values() if each["fold"] == 0)
    assert "{train} training, {val} validation and {test} test images".format(**sizes) in said

    pooled = []
    for seed in (1, 2):
        own = [
            path
            for path, each in results(study).items()
            if (each["seed"], each["settings"]["loss.name"]) == (seed, "ce")
        ]
        table = [row for path in own for row in rows(path / "predictions.csv")]
        assert len({row["id"] for row in table}) == 90
        pooled.append(
            f1_score([row["label"] for row in table], [row["predicted"] for row in table], average="macro")
        )
    assert f"With ce, the cross-validated f1 is {sum(pooled) / 2:.3f} (95% interval" in said
    low, high = map(float, re.search(r"interval (\S+) to (\S+)\), from", said).groups())
    assert 0 <= low < high <= 1

    (tmp_path / "a" / "b").mkdir(parents=True)
    model = (study / "model.safetensors").rename(tmp_path / "a" / "b" / "moved.safetensors")
    assert len(load_file(model)["images.seen"]) == 90
    write_shades(tmp_path / "new", 10, seed=1)
    assert cli.run(["predict", str(model), str(tmp_path / "new"), "--out", str(tmp_path / "new.csv")]) == 0
    right = [f"/{row['predicted']}/" in row["id"] for row in rows(tmp_path / "new.csv")]
    assert sum(right) >= 25
    assert Predictor.load(model).classes == ["blue", "green", "red"]

    capsys.readouterr()
    assert cli.run(shlex.split(said.partition("Without the clock: losslab ")[2].splitlines()[0])) == 0
    assert seeds_of(study) == whole(0, 1, 2)
    assert ": finished, validation" not in capsys.readouterr().out


@pytest.mark.parametrize("cut_short", [True, False])
@pytest.mark.usefixtures("no_workers")
def test_a_slow_machine_drops_whole_repeats(cut_short, arguments, tmp_path, monkeypatch, capsys):
    run = Pool.run

    def slowing(pool, jobs, on_message):
        if jobs[0].config["seed"] == 2 and not jobs[0].refit:
            assert cut_short
            run(pool, jobs[:3], on_message)
            raise OutOfTimeError
        if jobs[0].config["seed"] == 1 and not cut_short:
            monkeypatch.setattr(Clock, "end", 0)
        return run(pool, jobs, on_message)

    monkeypatch.setattr(Pool, "run", slowing)
    assert cli.run([*arguments, f"output_dir={tmp_path}"]) == 0
    assert seeds_of(tmp_path) == whole(0, 1)
    assert "every loss lost 1 repeat" in capsys.readouterr().out
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.usefixtures("no_workers")
def test_a_dropped_repeat_keeps_what_an_earlier_run_finished(arguments, tmp_path, monkeypatch):
    assert cli.run([*arguments, f"output_dir={tmp_path}"]) == 0
    last = [path for path, each in results(tmp_path).items() if each["seed"] == 2]
    shutil.rmtree(last[0])
    kept, run = results(tmp_path), Pool.run

    def slowing(pool, jobs, on_message):
        if jobs[0].config["seed"] == 2 and not jobs[0].refit:
            raise OutOfTimeError
        return run(pool, jobs, on_message)

    monkeypatch.setattr(Pool, "run", slowing)
    assert cli.run([*arguments, f"output_dir={tmp_path}"]) == 0
    assert results(tmp_path) == kept


def test_after_ctrl_c_the_same_command_continues(arguments, tmp_path):
    command = [
        sys.executable,
        "-c",
        "from losslab.cli import main; main()",
        *arguments,
        f"output_dir={tmp_path}",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not (
            done := {path: each for path, each in results(tmp_path).items() if each["status"] == "finished"}
        ):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert again.stdout.startswith("Continuing the stored plan.")
    assert done.items() <= results(tmp_path).items()
    assert seeds_of(tmp_path) == whole(0, 1, 2)


def test_a_mistake_in_a_loss_shows_before_any_training(arguments, tmp_path, capsys):
    assert cli.run([*arguments, f"output_dir={tmp_path}", "loss.scale=-1"]) == 1
    assert "loss.scale" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.cuda
@pytest.mark.parametrize("capture", ["true", "false"])
def test_steps_are_timed_on_the_gpu(capture, arguments, tmp_path, capsys):
    overrides = (f"output_dir={tmp_path}", "trainer.accelerator=gpu", f"trainer.capture={capture}")
    assert cli.run([*arguments, *overrides, "--dry-run"]) == 0
    printed = capsys.readouterr()
    assert "on the GPU" in printed.out
    assert "not captured" not in printed.err
