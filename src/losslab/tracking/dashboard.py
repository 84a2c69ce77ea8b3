"""`losslab dashboard`: a saved W&B workspace for a study."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from math import ceil
from pathlib import Path

import yaml

from losslab.errors import UserError
from losslab.report.stored import Trial, read_study
from losslab.storage.atomic import write_text
from losslab.tracking.courier import in_brief, sync_command
from losslab.tracking.destination import FOLDER, Destination

TRACKER = "losslab.tracking.wandb_tracker.WandbTracker"


def build_dashboard(folder: Path, *, project: str | None = None, entity: str | None = None) -> str:
    """Create or refresh the workspace of the study in `folder`, and return its URL."""
    if find_spec("wandb_workspaces") is None:
        raise UserError(
            "losslab dashboard needs the dashboard extra. In the checkout: scripts/setup dashboard"
        )
    given = {key: value for key, value in (("project", project), ("entity", entity)) if value}
    logged = [(trial, to) for trial in read_study(folder).trials if (to := _destination(trial, given))]
    if not logged:
        raise UserError(
            f"No trial in {folder} was logged to W&B. Train with logger=wandb (and rerun=true for finished "
            f"trials), or use `losslab report {folder}`."
        )
    places = {(to.entity, to.project) for _, to in logged}
    if len(places) > 1:
        names = sorted("/".join(filter(None, place)) for place in places)
        raise UserError(
            f"The trials in {folder} went to {' and '.join(names)}. Choose one with --project and --entity."
        )
    trials = [trial for trial, _ in logged]
    groups = sorted({to.group_of(folder) for _, to in logged})
    return _publish(trials[0].folder.parent, logged[0][1], groups, trials)


def _destination(trial: Trial, given: dict[str, str]) -> Destination | None:
    """Where the trial was logged, if it was. Its study's folder may have had another name then."""
    try:
        config = yaml.safe_load((trial.folder / "config.yaml").read_bytes())
        block = {key: value for key, value in config["logger"].items() if not key.startswith("_")}
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        return None
    if config["logger"].get("_target_") != TRACKER or block.get("mode") == "disabled":
        return None
    to = Destination.checked(block | given)
    then = Path(config.get("output_dir", "."))
    return to.model_copy(
        update={"group": to.group_of(trial.folder.parent if then.name in ("", "..") else then)}
    )


def _publish(output_dir: Path, to: Destination, groups: list[str], trials: Sequence[Trial]) -> str:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    import wandb_workspaces.workspaces as ws

    from losslab.tracking.credentials import has_credentials
    from losslab.tracking.workspace import lay_out

    try:
        settings = wandb.setup(wandb.Settings(silent=True)).settings
        wandb.termsetup(settings, None)
        if not has_credentials():
            raise UserError("W&B has no API key. Run `wandb login`, or set WANDB_API_KEY.")
        api = wandb.Api(timeout=ceil(to.timeout))
        entity = to.entity or settings.entity or api.default_entity
        if not entity:
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        path = f"{entity}/{to.project}"
        runs, found = api.runs(path, filters={"group": {"$in": groups}}, per_page=1), 0
        with suppress(ValueError):  # no such project
            found = len(runs)
        if not found:
            raise UserError(
                f"The W&B project {path} has no runs in the group {' or '.join(map(repr, groups))}. "
                f"If they were logged offline, upload them first: {sync_command(output_dir / FOLDER)}"
            )

        workspace = ws.Workspace(entity=entity, project=to.project)
        digest = hashlib.sha256(f"{settings.base_url} {path}".encode()).hexdigest()[:12]
        record = output_dir / FOLDER / f"dashboard-{digest}"
        with suppress(FileNotFoundError, ValueError):  # none yet, or deleted in the browser
            workspace = ws.Workspace.from_url(record.read_text(encoding="utf-8"))
        lay_out(workspace, groups, trials)
        url = workspace.save().url
    except UserError:
        raise
    except Exception as error:  # the client's errors have no common base
        raise UserError(
            f"W&B did not take the dashboard: {in_brief(error)}. Check the network, WANDB_BASE_URL and your "
            "key (`wandb login --verify`)."
        ) from error
    write_text(record, url)
    return url
