"""`losslab dashboard`: uploads the trials that lack a run, and saves a W&B workspace for their study."""

import hashlib
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from math import ceil
from pathlib import Path

import wandb

from losslab.config.compose import compose_config
from losslab.errors import UserError, notice
from losslab.records.study import Study, read_study
from losslab.records.trial import Trial, read_trial, write_trial
from losslab.storage.atomic import write_text
from losslab.storage.locks import BusyError, locked
from losslab.tracking import runs
from losslab.tracking.destination import FOLDER, Destination


def build_dashboard(folder: Path, *, project: str | None = None, entity: str | None = None) -> str:
    """Create or refresh the workspace of the study in `folder`, and return its URL."""
    if find_spec("wandb_workspaces") is None:
        raise UserError(
            "losslab dashboard needs the dashboard extra. In the checkout: scripts/setup dashboard"
        )
    study = read_study(folder.absolute())
    given = {key: value for key, value in (("project", project), ("entity", entity)) if value}
    trials = _destinations(study, given)
    to, output_dir = trials[0][1], trials[0][0].folder.parent
    try:
        if not runs.connect(output_dir):
            raise UserError("W&B has no API key. Run `wandb login`, or set WANDB_API_KEY.")
        api = wandb.Api(timeout=ceil(to.timeout))
        if not (entity := to.entity or wandb.setup().settings.entity or api.default_entity):
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        groups = sorted({each.group_of(output_dir) for _, each in trials})
        found = {}
        with suppress(ValueError):  # no such project yet
            listed = api.runs(
                f"{entity}/{to.project}", filters={"group": {"$in": groups}}, per_page=500, lazy=False
            )
            found = {run.id: (run.summary.get("status"), run.summary.get("epochs")) for run in listed}
        lacking = [pair for pair in trials if found.get(pair[0].run_id) != (pair[0].state, pair[0].epochs)]
        uploaded = sum(_upload(trial, each.model_copy(update={"entity": entity})) for trial, each in lacking)
        if uploaded:
            notice(f"W&B: uploaded {uploaded:,} of {len(trials):,} trials.")
        runs.log_summary(to.model_copy(update={"entity": entity}), output_dir)
        return _save_workspace(output_dir, entity, to.project, groups, [trial for trial, _ in trials])
    except UserError:
        raise
    except Exception as error:  # the client's errors have no common base
        raise UserError(
            f"W&B did not take the dashboard: {runs.in_brief(error)}. Check the network, WANDB_BASE_URL and "
            "your key (`wandb login --verify`)."
        ) from error


def _destinations(study: Study, given: dict[str, str]) -> list[tuple[Trial, Destination]]:
    """Where each trial was logged. One that was not goes where the others went."""
    begun, logged = [], {}
    for trial in (each for each in study.trials if each.status != "missing" and each.epochs):
        with study.skipping_unreadable():
            block = trial.config.get("logger") or {}
            begun.append(trial)
            if "project" in block:
                then = Path(trial.config.get("output_dir", "."))  # the study may have been renamed since
                to = Destination.of(block | given | {"mode": "online"})
                group = to.group_of(trial.folder.parent if then.name in ("", "..") else then)
                logged[trial.folder] = to.model_copy(update={"group": group})
    for path, why in study.unreadable.items():
        notice(f"Left out {path}: {why}.")
    if not begun:
        raise UserError(f"No trial in {study.folder} has finished an epoch.")
    if len(places := {"/".join(filter(None, (to.entity, to.project))) for to in logged.values()}) > 1:
        raise UserError(
            f"The trials in {study.folder} went to {' and '.join(sorted(places))}. "
            "Choose one with --project and --entity."
        )
    usual = Destination.of(compose_config(["logger=wandb"])["logger"] | given | {"mode": "online"})
    return [(trial, logged.get(trial.folder) or next(iter(logged.values()), usual)) for trial in begun]


def _upload(trial: Trial, to: Destination) -> bool:
    """A trial that is being trained is left to its own process."""
    with suppress(BusyError), locked(trial.folder):
        trial = read_trial(trial.folder) or trial
        run, _ = runs.open_trial(to, trial)
        if (run_id := run.id) != trial.run_id:
            write_trial(replace(trial, run_id=run_id))
        runs.close_trial(run, trial)
        return True
    return False


def _save_workspace(
    output_dir: Path, entity: str, project: str, groups: list[str], trials: Sequence[Trial]
) -> str:
    import wandb_workspaces.workspaces as ws

    from losslab.tracking.workspace import lay_out

    digest = hashlib.sha256(f"{wandb.setup().settings.base_url} {entity}/{project}".encode()).hexdigest()[:12]
    record = output_dir / FOLDER / f"dashboard-{digest}"
    workspace = ws.Workspace(entity=entity, project=project)
    workspace._internal_name = f"nw-{uuid.uuid4().hex[:11]}-v"  # its own may end in nw: a wrong URL
    with suppress(FileNotFoundError, ValueError):  # none yet, or deleted in the browser
        workspace = ws.Workspace.from_url(record.read_text(encoding="utf-8"))
    lay_out(workspace, groups, trials)
    write_text(record, url := workspace.save().url)
    return url
