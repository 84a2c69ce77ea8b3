"""The real client, offline or against the mock service."""

import io
import json
import shlex
import subprocess
import sys

import pytest
from hydra.utils import instantiate
from PIL import Image

from losslab.config.compose import compose_config
from losslab.tracking.tracker import Tracker
from losslab.tracking.wandb_tracker import WandbTracker
from tests.tracking.recorded import recorded_runs
from tests.tracking.trial import CONFIG, DETAILS, VAL_F1, result, start, store

pytestmark = pytest.mark.usefixtures("service")


def test_the_shipped_configs_build_their_trackers():
    assert type(instantiate(compose_config([])["logger"])) is Tracker
    block = compose_config(["logger=wandb", "logger.tags=[a,2]", "logger.group=2027"])["logger"]
    assert isinstance(instantiate(block), WandbTracker)


def test_without_a_key_a_sweep_is_recorded_offline(study, service, monkeypatch, capfd):
    monkeypatch.delenv("WANDB_API_KEY")
    ends = {
        "finished": result(classes=["cat", "<b>dög</b>", "caf\udce9"]),
        "failed": result("failed", val=None, error={"message": "diverged in epoch 3"}),
        "interrupted": result("interrupted"),
        "stopped": result("interrupted", stopped=True),
    }
    for run_id, end in ends.items():
        tracker = WandbTracker(project="p", tags=["night"], notes="why")
        start(tracker, study, run_id)
        tracker.finish(end, DETAILS if run_id == "finished" else None)

    runs = recorded_runs(study)
    assert [(run.id, run.summary["status"], run.exit_code, run.summary["score"]) for run in runs] == [
        ("finished", "finished", 0, 0.75),
        ("failed", "failed", 1, None),
        ("interrupted", "interrupted", 1, None),
        ("stopped", "stopped", 0, None),
    ]
    assert runs[1].summary["error"] == "diverged in epoch 3"
    run = runs[0]
    assert (run.name, run.project, run.group, run.job_type) == ("trial finished", "p", "study", "trial")
    assert (run.tags, run.notes) == (["night"], "why")
    assert {key: value for key, value in run.config.items() if key != "_wandb"} == CONFIG
    assert (run.curve("epoch"), run.curve("val/f1"), run.curve("val/nmi")) == ([1, 2, 3], VAL_F1[:3], [])
    assert (run.summary["val/f1"], run.summary["test/f1"]) == (0.75, 0.7)
    assert [cell["nPredictions"] for cell in run.table("test/confusion_table")] == [2, 2, 0, 0, 3, 0, 0, 0, 0]
    assert [row["class"] for row in run.table("test/per_class")][:2] == ["cat", "<b>dög</b>"]
    assert not run.kinds & {"output", "output_raw", "stats", "environment"}

    assert service.paths == []
    assert not list((study.parent / "home").iterdir())
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err == f"W&B: no API key; logging offline. To upload: wandb sync {study}/wandb\n"


def test_online_a_resumed_trial_keeps_its_run_and_has_each_epoch_once(study, service, capfd):
    tracker = WandbTracker(entity="team", group="it's = <mine>")
    start(tracker, study, until=1)
    tracker.finish(result("failed", error={"message": "out of memory"}), None)
    run = service.runs["r1"]
    assert (run.exit_code, run.summary["status"], run.summary["error"]) == (1, "failed", "out of memory")

    start(tracker, study, done=2, until=4)  # the service never saw epoch 2
    tracker.finish(result(), DETAILS)
    assert list(service.runs) == ["r1"]
    assert (run.curve("epoch"), run.curve("val/f1")) == ([1, 2, 3, 4], VAL_F1)
    assert (run.exit_code, run.summary["status"], run.summary.get("error")) == (0, "finished", None)
    assert (run.summary["val/f1"], run.summary["test/f1"]) == (0.75, 0.7)
    assert (run.config["loss"], run.fields["groupName"]) == (CONFIG["loss"], "it's = <mine>")
    assert len(json.loads(service.uploads["r1/" + run.summary["test/confusion_table"]["path"]])["data"]) == 9
    assert capfd.readouterr().err == f"W&B: {service.url}/team/losslab/runs/r1\n" * 2


def test_the_printed_command_completes_runs_resumed_across_modes(tmp_path, service, capfd):
    study = tmp_path / "my study"
    modes = [("offline", "offline"), ("online", "offline"), ("offline", "online")]
    for first, second in modes:
        start(tracker := WandbTracker(mode=first), study, first + second, until=2)
        tracker.finish(result("interrupted"), None)
        start(tracker := WandbTracker(mode=second), study, first + second, done=2, until=4)
        tracker.finish(result(), DETAILS)

    command = capfd.readouterr().err.splitlines()[0].split("To upload: ")[1]
    subprocess.run(
        [sys.executable, "-m", *shlex.split(command)], check=True, capture_output=True, timeout=120
    )
    assert len(service.runs) == len(modes)
    for run in service.runs.values():
        assert (run.curve("epoch"), run.exit_code, run.summary["status"]) == ([1, 2, 3, 4], 0, "finished")


def test_a_repeated_sweep_updates_its_one_summary_run(study, service):
    for seed in range(3):
        store(study, "ce", seed, 0.5 + seed / 64, {})
    WandbTracker().summarize(study)
    for beta in (2, 4):
        for gamma in (3, 5):
            store(study, "modulated_ce", 0, 0.75 + beta / 64 + gamma / 256, {}, beta=beta, gamma=gamma)
    WandbTracker().summarize(study)

    [(run_id, run)] = service.runs.items()
    assert (run.fields["groupName"], run.fields["jobType"], run.exit_code) == ("study", "summary", 0)
    board = json.loads(service.uploads[f"{run_id}/{run.summary['study/scoreboard']['path']}"])
    rows = [dict(zip(board["columns"], row, strict=True)) for row in board["data"]]
    assert {row["loss"]: row["f1"] for row in rows} == {"modulated_ce": 0.70703125, "ce": 0.390625}
    assert "modulated_ce" in run.summary["verdict"]
    assert b"modulated_ce" in service.uploads[f"{run_id}/{run.summary['study/verdict']['path']}"]
    [heat_map] = run.summary["study/heat_map"]["filenames"]
    assert Image.open(io.BytesIO(service.uploads[f"{run_id}/{heat_map}"])).format == "PNG"


def test_a_summary_of_nothing_costs_one_line(study, capfd):
    study.mkdir()
    WandbTracker().summarize(study)
    [line] = capfd.readouterr().err.splitlines()
    assert "holds no trials" in line


@pytest.mark.parametrize("through_environment", [False, True])
def test_disabled_leaves_no_trace(study, monkeypatch, capfd, through_environment):
    if through_environment:
        monkeypatch.setenv("WANDB_MODE", "disabled")
    tracker = WandbTracker(mode=None if through_environment else "disabled")
    start(tracker, study)
    tracker.finish(result(), DETAILS)
    tracker.summarize(study)
    assert not study.exists()
    assert capfd.readouterr() == ("", "")
