import json
import signal

import psutil
import pytest
import wandb
import wandb_workspaces.workspaces as ws
from hypothesis import example, given
from hypothesis import strategies as st

from losslab import cli, interrupts
from losslab.errors import UserError
from losslab.records.trial import Trial, read_trial
from losslab.tracking import dashboard, runs
from losslab.tracking.dashboard import build_dashboard
from losslab.tracking.workspace import lay_out
from tests.running import train

pytestmark = pytest.mark.usefixtures("service")
BRIEF = "trainer.max_epochs=2"


def only_filter(spec):
    [condition] = spec["section"]["runSets"][0]["filters"]["filters"]
    return condition["key"], condition["op"], condition["value"]


def test_trials_without_a_run_are_uploaded_once(study, service):
    logged, unlogged = train(study, "logger=wandb", "loss=ce"), train(study, "loss=focal")
    stale = train(study, "logger=wandb", "loss=dice", until=1)
    stale = train(study, "loss=dice")
    deleted = train(study, "logger=wandb", "loss=poly1")
    service.deleted[deleted.run_id] = 410
    del service.runs[deleted.run_id]
    build_dashboard(study)
    for trial in (read_trial(each.folder) for each in (logged, unlogged, stale, deleted)):
        run = service.runs[trial.run_id]
        assert run.curve("val/f1") == pytest.approx([epoch.val["f1"] for epoch in trial.history])
        assert (run.summary["test/f1"], run.fields["groupName"]) == (trial.test["f1"], "study")
    service.paths.clear()
    build_dashboard(study)
    assert len(service.runs) == 5  # with the summary
    assert service.paths.count("RunResumeStatus") == 1


def test_the_workspace_shows_what_was_logged(tmp_path, service, capfd):
    name = 'β=4 <it\'s> \\ "🙂"'
    study = tmp_path / name
    trial = train(study, BRIEF, "logger=wandb")
    for margin in (0.1, 0.2):
        train(study, BRIEF, "logger=wandb", "loss=triplet", f"loss.margin={margin}")
    curve = [epoch.val["f1"] for epoch in trial.history]
    capfd.readouterr()

    url = build_dashboard(study.rename(tmp_path / "renamed"))
    [view] = service.views.values()
    assert url == f"{service.url}/ada/losslab?nw={view['name'][3:-2]}"
    assert capfd.readouterr() == ("", "")
    spec = json.loads(view["spec"])
    run = service.runs[trial.run_id]
    assert only_filter(spec) == ({"section": "run", "name": "group"}, "IN", [run.fields["groupName"]])
    assert run.fields["groupName"] == name

    outcome, curves, search, classes = (s["panels"] for s in spec["section"]["panelBankConfig"]["sections"])
    assert "study/scoreboard" in json.dumps(outcome)
    assert {(p["config"]["xAxis"], p["config"]["groupBy"]) for p in curves} == {("epoch", "loss.value.name")}
    assert run.curve(*curves[0]["config"]["metrics"]) == pytest.approx(curve)
    axes = [column["accessor"] for column in search[0]["config"]["columns"]]
    assert axes == [
        "config:loss.value.name",
        "config:loss.value.beta",
        "config:loss.value.gamma",
        "config:seed.value",
        "config:loss.value.margin",
        "summary:score",
    ]
    assert set(axes) <= set(spec["section"]["runSets"][0]["runFeed"]["columnPinned"])
    logged_chart = run.config["_wandb"]["visualize"]["test/confusion"]["panel_config"]
    for key in ("panelDefId", "fieldSettings"):
        assert classes[0]["config"][key] == logged_chart[key]

    assert build_dashboard(tmp_path / "renamed") == url
    assert [view["updated"] for view in service.views.values()] == [True]
    service.views.clear()
    assert build_dashboard(tmp_path / "renamed") != url


def test_project_and_entity_can_be_chosen(study, service):
    for seed, project in enumerate(["one", "two"]):
        train(
            study, BRIEF, f"seed={seed}", "logger=wandb", "logger.mode=disabled", f"logger.project={project}"
        )
    with pytest.raises(UserError, match="went to one and two"):
        build_dashboard(study)
    assert build_dashboard(study, project="two", entity="team").startswith(f"{service.url}/team/two?nw=")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no key", "wandb login"),
        ("bad key", "did not take the dashboard"),
        ("no service", "did not take the dashboard"),
        ("no extra", "scripts/setup dashboard"),
    ],
)
def test_faults_are_explained(study, service, monkeypatch, fault, message):
    train(study, BRIEF, "logger=wandb", "logger.mode=disabled", "logger.timeout=1")
    if fault == "no key":
        monkeypatch.delenv("WANDB_API_KEY")
    elif fault == "no extra":
        monkeypatch.setattr(dashboard, "find_spec", lambda name: None)
    elif fault in ("bad key", "no service"):
        service.refusals["/"] = 401 if fault == "bad key" else 503
    with pytest.raises(UserError, match=message):
        build_dashboard(study)
    assert service.views == {}


def test_the_command_ends_though_the_client_does_not_stop(study, monkeypatch):
    runs.connect(study)
    client = psutil.Process(wandb.setup().ensure_service()._proc._process.pid)
    client.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(runs, "STOP_SECONDS", 0.2)
    monkeypatch.setattr(interrupts, "raise_on", lambda *signals: None)
    with pytest.raises(SystemExit, match="1"):
        cli.main(["dashboard", str(study / "absent")])
    assert not client.is_running()


@given(group=st.text(min_size=1))
@example(group="x'] or Metric('Group') != ['y")
@example(group="Metric('a') within_last 3 days")
def test_any_name_stays_one_value_of_the_filter(group):
    workspace = ws.Workspace(entity="e", project="p")
    lay_out(workspace, [group], [Trial(".", "running", 0, {"loss.name": "ce", "select": "ece"}, {})])
    spec = workspace._to_model().spec.model_dump(by_alias=True)
    assert only_filter(spec)[1:] == ("IN", [group])
    assert spec["section"]["runSets"][0]["sort"]["keys"][1]["ascending"]
