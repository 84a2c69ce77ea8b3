"""What a released losslab stored must keep opening. Never remake tests/stored: add a folder per format."""

import json
import shutil
from pathlib import Path

import pytest

from losslab import cli
from losslab.records.files import FORMAT
from tests.running import command, results, rows, train

STORED = Path(__file__).with_name("stored")
FINISHED = sorted(path.parent for path in STORED.rglob("model.safetensors"))
CURVES = json.loads((STORED / "curves.json").read_text())


def result_of(trial):
    return json.loads((trial / "result.json").read_text())


def test_every_format_is_among_them():
    assert {result_of(trial)["format"] for trial in FINISHED} == set(range(1, FORMAT + 1))


@pytest.mark.parametrize("trial", FINISHED, ids=lambda trial: trial.name)
def test_its_model_gives_its_own_predictions(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(trial.parents[1])
    assert cli.run(["eval", str(trial), "--device", "cpu", "--out", str(tmp_path)]) == 0
    for then, now in zip(rows(trial / "predictions.csv"), rows(tmp_path / "predictions.csv"), strict=True):
        assert float(now.pop("confidence")) == pytest.approx(float(then.pop("confidence")), abs=1e-3)
        assert now == then
    scores = json.loads((tmp_path / "scores.json").read_text())["test"]
    assert {key: scores[key] for key in ("f1", "nll")} == pytest.approx(
        {key: result_of(trial)["test"][key] for key in ("f1", "nll")}, abs=1e-3
    )


def test_a_stored_model_keeps_its_crop_of_photos_that_are_not_square(tmp_path):
    trial = next(STORED.glob("format1_photos/study/triplet-*"))
    then = rows(trial / "predictions.csv")
    files = [str(STORED / "format1_photos" / "photos" / row["id"]) for row in then]
    model = shutil.copy(trial / "model.safetensors", tmp_path)
    assert cli.run(["predict", model, *files, "--device", "cpu", "--out", str(tmp_path / "now.csv")]) == 0
    now = [float(row["confidence"]) for row in rows(tmp_path / "now.csv")]
    assert now == pytest.approx([float(row["confidence"]) for row in then], abs=1e-3)


@pytest.mark.parametrize("study", sorted({trial.parent for trial in FINISHED}), ids=lambda study: study.name)
def test_it_is_reported_whole(study, tmp_path):
    assert cli.run(["report", str(study), "--out", str(tmp_path)]) == 0
    assert {"curves.png", "confusion.png", "reliability.png"} <= {path.name for path in tmp_path.glob("*/*")}
    assert "could not be read" not in (tmp_path / "verdict.txt").read_text()
    for row in rows(next(tmp_path.glob("*/scoreboard.csv"))):
        scores = [
            each["test"]["f1"]
            for each in results(study).values()
            if each["test"] and each["settings"]["loss.name"] == row["loss"]
        ]
        assert float(row["f1"]) == pytest.approx(sum(scores) / len(scores))
    if study.parent.name == "format1_photos":
        assert [row["state"] for row in rows(tmp_path / "unfinished.csv")] == ["interrupted", "missing"]


@pytest.mark.parametrize("overrides", CURVES)
def test_seeded_training_follows_its_stored_curve(overrides, tmp_path):
    """A change that moves one of these changes what users' commands give."""
    if "trainer.devices" in overrides:
        assert command(tmp_path, *overrides.split()).returncode == 0
    else:
        train(tmp_path, *overrides.split())
    (folder,) = results(tmp_path)
    for column, curve in CURVES[overrides].items():
        now = [float(row[column]) for row in rows(folder / "history.csv")]
        assert now == pytest.approx(curve, rel=2e-3), column


def test_a_moved_format_1_model_still_knows_its_own_images(tmp_path, capsys):
    trial = next(STORED.glob("format1_photos/study/triplet-*"))
    model, photos = shutil.copy(trial / "model.safetensors", tmp_path), STORED / "format1_photos" / "photos"
    for how in ([], ["data=folder"]):
        assert cli.run(["eval", model, *how, f"data.root={photos}", "--device", "cpu"]) == 0
        assert f"{result_of(trial)['test']['nll']:.4f}" in capsys.readouterr().out
