import json

import pytest
import wandb
import wandb_workspaces.workspaces as ws
from hypothesis import example, given
from hypothesis import strategies as st

from losslab.errors import UserError
from losslab.report.stored import Trial
from losslab.tracking import dashboard
from losslab.tracking.dashboard import build_dashboard
from losslab.tracking.wandb_tracker import WandbTracker
from losslab.tracking.workspace import lay_out
from tests.tracking.mock_service import StoredRun
from tests.tracking.trial import DETAILS, result, start, store

LOGGER = {"_target_": "losslab.tracking.wandb_tracker.WandbTracker", "project": "losslab", "group": None}


@pytest.fixture(autouse=True)
def fresh_client(service):
    wandb.teardown()
    yield
    wandb.teardown()


def only_filter(spec):
    [condition] = spec["section"]["runSets"][0]["filters"]["filters"]
    return condition["key"], condition["op"], condition["value"]


def test_the_workspace_shows_what_the_tracker_logged(tmp_path, service, capfd):
    name = 'β=4 <it\'s> \\ "🙂"'
    study = tmp_path / name
    store(study, "ce", 0, 0.5, LOGGER)
    store(study, "modulated_ce", 0, 0.5, LOGGER, beta=4, gamma=5)
    for margin in (0.1, 0.2):
        store(study, "triplet", 0, 0.5, LOGGER, margin=margin, weight=[1, 2])
    start(tracker := WandbTracker(), study)
    tracker.finish(result(), DETAILS)
    capfd.readouterr()

    url = build_dashboard(study.rename(tmp_path / "renamed"))
    [view] = service.views.values()
    assert url == f"{service.url}/ada/losslab?nw={view['name'][3:-2]}"
    assert capfd.readouterr() == ("", "")
    spec = json.loads(view["spec"])
    run = service.runs["r1"]
    assert only_filter(spec) == ({"section": "run", "name": "group"}, "IN", [run.fields["groupName"]])
    assert run.fields["groupName"] == name

    outcome, curves, search, classes = (s["panels"] for s in spec["section"]["panelBankConfig"]["sections"])
    assert "study/scoreboard" in json.dumps(outcome)
    assert {(p["config"]["xAxis"], p["config"]["groupBy"]) for p in curves} == {("epoch", "loss.value.name")}
    assert run.curve(*curves[0]["config"]["metrics"]) == [0.5, 0.75, 0.625]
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
    store(study, "ce", 0, 0.5, LOGGER | {"project": "one", "group": "g"})
    store(study, "ce", 1, 0.5, LOGGER | {"project": "two", "group": "g"})
    with pytest.raises(UserError, match="went to one and two"):
        build_dashboard(study)
    service.runs["r"] = StoredRun({"project": "two", "groupName": "g"})
    assert build_dashboard(study, project="two", entity="team").startswith(f"{service.url}/team/two?nw=")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no key", "wandb login"),
        ("bad key", "did not take the dashboard: Failed to verify"),
        ("no service", "did not take the dashboard"),
        ("no extra", "scripts/setup dashboard"),
        ("not logged", "logger=wandb"),
        ("not synced", "upload them first: wandb sync"),
    ],
)
def test_faults_are_explained(study, service, monkeypatch, fault, message):
    changes = {"not logged": {"_target_": "losslab.tracking.tracker.Tracker"}, "no service": {"timeout": 1}}
    store(study, "ce", 0, 0.5, LOGGER | changes.get(fault, {}))
    if fault == "no key":
        monkeypatch.delenv("WANDB_API_KEY")
    elif fault == "no extra":
        monkeypatch.setattr(dashboard, "find_spec", lambda name: None)
    elif fault in ("bad key", "no service"):
        service.refusals["/"] = 401 if fault == "bad key" else 503
    with pytest.raises(UserError, match=message):
        build_dashboard(study)
    assert service.views == {}


@given(group=st.text(min_size=1))
@example(group="x'] or Metric('Group') != ['y")
@example(group="Metric('a') within_last 3 days")
def test_any_name_stays_one_value_of_the_filter(group):
    workspace = ws.Workspace(entity="e", project="p")
    lay_out(workspace, [group], [Trial(".", "running", 0, {"loss.name": "ce", "select": "ece"}, {})])
    spec = workspace._to_model().spec.model_dump(by_alias=True)
    assert only_filter(spec)[1:] == ("IN", [group])
    assert spec["section"]["runSets"][0]["sort"]["keys"][1]["ascending"]
