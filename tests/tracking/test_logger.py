"""Real trials and the real client, offline or against the mock service."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
import wandb
from PIL import Image

from losslab.tracking import logger
from losslab.tracking.logger import log_study
from tests.report.synthetic import write_trial
from tests.running import config, refusal, train
from tests.tracking.recorded import recorded_runs

pytestmark = pytest.mark.usefixtures("service")


def curve(trial, metric="f1"):
    return pytest.approx([epoch.val[metric] for epoch in trial.history])


def epochs(run):
    rows = run.history if hasattr(run, "history") else map(json.loads, run.lines)
    return [row["epoch"] for row in rows if "val/f1" in row]


def test_without_a_key_trials_are_recorded_offline(study, service, monkeypatch, capfd):
    monkeypatch.delenv("WANDB_API_KEY")
    named = ("logger=wandb", "logger.project=p", "logger.tags=[night,2]", "logger.notes=why")
    trial = train(study, *named, "select=ece", "optimizer.lr=0.0005")
    refusal(study, *named, "loss=unruly", "loss.trick=diverge")
    train(study, *named, until=2)

    run, failed, stopped = runs = recorded_runs(study)
    assert [(each.summary["status"], each.exit_code) for each in runs] == [
        ("finished", 0),
        ("failed", 1),
        ("stopped", 0),
    ]
    assert "diverged at epoch 3" in failed.summary["error"]
    assert (failed.summary["score"], stopped.summary["score"]) == (None, None)
    assert (run.id, run.name, run.project, run.group) == (trial.run_id, trial.folder.name, "p", "study")
    assert (run.tags, run.notes, run.job_type) == (["night", "2"], "why", "trial")
    assert {key: value for key, value in run.config.items() if key != "_wandb"} == trial.config
    assert (epochs(run), run.curve("val/f1")) == ([1, 2, 3, 4], curve(trial))
    assert trial.best_epoch < 4
    assert (run.summary["val/f1"], run.summary["test/f1"]) == (trial.val["f1"], trial.test["f1"])
    assert sum(cell["nPredictions"] for cell in run.table("test/confusion_table")) == 101
    assert not run.kinds & {"output", "output_raw", "stats", "environment"}
    assert service.paths == []
    assert not list((study.parent / "home").iterdir())
    assert capfd.readouterr() == (
        "",
        f"W&B: no API key; logging offline. To upload: wandb sync {study}/wandb\n",
    )


def test_online_a_resumed_trial_keeps_its_run_and_has_each_epoch_once(study, service, capfd):
    named = ("logger=wandb", "logger.entity=team", "logger.group=it's = <mine>")
    train(study, *named, until=1)
    train(study, until=2)  # which the service does not see
    trial = train(study, *named)
    ((run_id, run),) = service.runs.items()
    assert (epochs(run), run.curve("val/f1")) == ([1, 2, 3, 4], curve(trial))
    assert (run.exit_code, run.summary["status"], run.summary["score"]) == (0, "finished", trial.val["f1"])
    assert (run.config["loss"], run.fields["groupName"]) == (trial.config["loss"], "it's = <mine>")
    assert (
        len(json.loads(service.uploads[f"{run_id}/{run.summary['test/confusion_table']['path']}"])["data"])
        == 100
    )
    assert capfd.readouterr().err == f"W&B: {service.url}/team/losslab/runs/{trial.run_id}\n" * 2


def test_wandbs_own_variables_work(study, service, monkeypatch):
    for name, value in {"PROJECT": "p", "RUN_GROUP": "g", "NAME": "n", "ENTITY": "e", "TAGS": "a,b"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    fields = service.runs[train(study, "logger=wandb").run_id].fields
    found = [fields[key] for key in ("project", "groupName", "displayName", "entity", "tags")]
    assert found == ["p", "g", "n", "e", ["a", "b"]]


@pytest.mark.parametrize("status", [409, 410])
def test_a_deleted_run_gets_a_new_id_and_costs_no_other_run(status, study, service):
    gone = train(study, "logger=wandb", until=2).run_id
    service.deleted[gone] = status
    del service.runs[gone]
    trials = [train(study, "logger=wandb", "logger.timeout=3", f"seed={seed}") for seed in (0, 1)]
    assert list(service.runs) == [trial.run_id for trial in trials]
    assert [epochs(run) for run in service.runs.values()] == [[1, 2, 3, 4]] * 2


def test_the_printed_command_completes_runs_resumed_across_modes(tmp_path, service, capfd):
    study, modes = (
        tmp_path / "my study",
        [("offline", "offline"), ("online", "offline"), ("offline", "online")],
    )
    for seed, (first, second) in enumerate(modes):
        train(study, "logger=wandb", f"logger.mode={first}", f"seed={seed}", until=2)
        train(study, "logger=wandb", f"logger.mode={second}", f"seed={seed}")
    command = capfd.readouterr().err.splitlines()[0].split("To upload: ")[1]
    subprocess.run(
        [sys.executable, "-m", *shlex.split(command)], check=True, capture_output=True, timeout=120
    )
    found = [(epochs(run), run.exit_code, run.summary["status"]) for run in service.runs.values()]
    assert found == [([1, 2, 3, 4], 0, "finished")] * 3


@pytest.mark.parametrize(("path", "status"), [("/", 401), ("/", 503), ("/files", 503)])
def test_a_refusing_service_costs_one_line_and_no_trial(path, status, study, service, capfd):
    service.refusals[path] = status
    trials = [train(study, "logger=wandb", "logger.timeout=1", f"seed={seed}") for seed in (0, 1)]
    assert [trial.state for trial in trials] == ["finished"] * 2
    (line,) = (line for line in capfd.readouterr().err.splitlines() if service.url + "/ada" not in line)
    assert line.endswith(f"To upload later: losslab dashboard {study}")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_client_that_dies_or_hangs_costs_no_trial(number, study, monkeypatch, capfd):
    started = logger.TrialLogger.start
    cores = []

    def start_and_harm(self, trial):
        run_id = started(self, trial)
        cores.append(wandb.setup().ensure_service()._proc._process.pid)
        os.kill(cores[0], number)
        return run_id

    monkeypatch.setattr(logger.TrialLogger, "start", start_and_harm)
    monkeypatch.setattr(logger, "SPARE_SECONDS", 2)
    try:
        assert train(study, "logger=wandb", "logger.timeout=1").state == "finished"
    finally:
        os.kill(cores[0], signal.SIGKILL)
    assert "Going on without it" in capfd.readouterr().err


def test_a_repeated_sweep_updates_its_one_summary_run(study, service):
    block = config(study, "logger=wandb")["logger"]
    write_trial(study, "ce", test=0.5)
    log_study(block, study)
    for beta, gamma in ((2, 3), (2, 5), (4, 3), (4, 5)):
        write_trial(
            study,
            "modulated_ce",
            0,
            beta / 8 + gamma / 64,
            beta / 8,
            settings={"loss.beta": beta, "loss.gamma": gamma},
        )
    log_study(block, study)

    [(run_id, run)] = service.runs.items()
    assert (run.fields["groupName"], run.fields["jobType"], run.exit_code) == ("study", "summary", 0)
    board = json.loads(service.uploads[f"{run_id}/{run.summary['study/scoreboard']['path']}"])
    rows = [dict(zip(board["columns"], row, strict=True)) for row in board["data"]]
    assert {row["loss"]: row["setting"] for row in rows} == {"modulated_ce": "beta=4, gamma=5", "ce": ""}
    assert b"modulated_ce" in service.uploads[f"{run_id}/{run.summary['study/verdict']['path']}"]
    [heat_map] = run.summary["study/heat_map"]["filenames"]
    assert Image.open(io.BytesIO(service.uploads[f"{run_id}/{heat_map}"])).format == "PNG"


@pytest.mark.parametrize("through_environment", [False, True])
def test_disabled_leaves_no_trace(study, monkeypatch, capfd, through_environment):
    if through_environment:
        monkeypatch.setenv("WANDB_MODE", "disabled")
    trial = train(study, "logger=wandb", f"logger.mode={'null' if through_environment else 'disabled'}")
    log_study(trial.config["logger"], study)
    assert not (study / "wandb").exists()
    assert capfd.readouterr() == ("", "")
