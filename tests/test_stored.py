"""What a released losslab stored must keep opening. Never remake tests/stored: add a folder per format."""

import json
from pathlib import Path

import pytest

from losslab import cli
from losslab.trials.folder import read_history, read_result
from tests.running import rows

TRIALS = sorted(path.parent for path in Path(__file__).with_name("stored").glob("*/*/result.json"))


def test_format_1_is_among_them():
    assert 1 in {read_result(trial)["format"] for trial in TRIALS}


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.parent.name)
def test_its_model_gives_its_own_predictions(trial, tmp_path):
    assert cli.run(["eval", str(trial), "--device", "cpu", "--out", str(tmp_path)]) == 0
    for then, now in zip(rows(trial / "predictions.csv"), rows(tmp_path / "predictions.csv"), strict=True):
        assert float(now.pop("confidence")) == pytest.approx(float(then.pop("confidence")), abs=1e-3)
        assert now == then
    scores = json.loads((tmp_path / "scores.json").read_text())["test"]
    assert scores["f1"] == pytest.approx(read_result(trial)["test"]["f1"])


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.parent.name)
def test_it_is_reported_whole(trial, tmp_path):
    assert cli.run(["report", str(trial.parent), "--out", str(tmp_path)]) == 0
    assert {"curves.png", "confusion.png", "reliability.png"} <= {path.name for path in tmp_path.glob("*/*")}
    (row,) = rows(next(tmp_path.glob("*/scoreboard.csv")))
    assert float(row["f1"]) == pytest.approx(read_result(trial)["test"]["f1"])
    assert len(read_history(trial)) == read_result(trial)["epochs"]
