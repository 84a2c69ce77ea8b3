"""Opening and closing W&B runs. Everything here may raise or wait: `logger.py` shields training from that."""

import os
import shlex
import textwrap
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import wandb
from filelock import FileLock

from losslab.records.images import read_details
from losslab.records.trial import Trial
from losslab.storage.atomic import write_text
from losslab.tracking import content
from losslab.tracking.destination import FOLDER, NAME_LIMIT, Destination

STOP_SECONDS = 10.0
QUIET: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "save_code": False,
    "disable_git": True,
    "symlink": False,
    "use_dot_wandb": False,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_save_requirements": False,
}


def in_brief(error: BaseException) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 160, placeholder=" ...").rstrip(".")


def sync_command(output_dir: Path) -> str:
    return shlex.join(["wandb", "sync", str(output_dir / FOLDER)])


def connect(output_dir: Path) -> bool:
    """Start W&B's client, and say whether it has a key. It never asks for one."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_DATA_DIR", str(output_dir / FOLDER / "data"))  # tables wait here for a sync
    os.environ.setdefault("WANDB_CACHE_DIR", str(output_dir / FOLDER / "cache"))
    if key := os.environ.get("WANDB_API_KEY"):  # a pasted newline stops the client, even offline
        os.environ["WANDB_API_KEY"] = key.strip()
    settings = wandb.setup(wandb.Settings(silent=True)).settings
    wandb.termsetup(settings, None)
    # The public `wandb.login` would rewrite the user's settings file.
    from wandb.sdk.lib import wbauth

    return wbauth.authenticate_session(host=settings.base_url, source="losslab", prompt=False) is not None


def disconnect() -> None:
    """Stop W&B's client. After a timeout it may miss the request, and wandb would wait for ever."""

    def kill() -> None:
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):
                if child.name().startswith("wandb-core"):
                    child.kill()

    timer = threading.Timer(STOP_SECONDS, kill)
    timer.start()
    try:
        with suppress(Exception, SystemExit):  # its process has died
            wandb.teardown()
    finally:
        timer.cancel()


def _open(to: Destination, output_dir: Path, run_id: str, name: str, job_type: str, config: Any) -> wandb.Run:
    has_key, mode = connect(output_dir), to.mode or wandb.setup().settings.mode
    given: dict[str, Any] = {
        "mode": "offline" if mode == "online" and not has_key else mode,
        "root_dir": str(output_dir),
        "run_name": name[:NAME_LIMIT],
        "run_job_type": job_type,
        "run_group": to.group_of(output_dir),
        "run_tags": to.tags or None,
        "run_notes": to.notes,
        "project": to.project,
        "entity": to.entity,
        "x_disable_stats": not to.system_metrics,
        "x_disable_machine_info": not to.system_metrics,
    }

    def start(run_id: str) -> wandb.Run:
        settings = wandb.Settings(
            **QUIET | {key: value for key, value in given.items() if value is not None},
            run_id=run_id,
            resume="allow",
            reinit="create_new",
            allow_val_change=True,
            init_timeout=to.timeout,
            finish_timeout=to.timeout,
            finish_timeout_raises=True,
            stop_fn=lambda: None,
            backup_sync_dir_fn=lambda folder: None,  # makes finish() wait until the log is on the disk
        )
        return wandb.init(config=config, settings=settings)

    try:
        return start(run_id)
    except wandb.Error as error:
        if "previously created and deleted" not in str(error):
            raise
        return start(run_id[:12] + uuid.uuid4().hex[:6])  # W&B never frees a deleted run's id


def open_trial(to: Destination, trial: Trial) -> tuple[wandb.Run, int]:
    """The trial's run, with all its epochs so far, and the last epoch that the run has."""
    output_dir, run_id = trial.folder.parent, trial.run_id or trial.id
    begun_offline = any((output_dir / FOLDER).glob(f"*run-*-{run_id}"))
    name = to.name or trial.folder.name.removeprefix(".").removesuffix(".rerun")
    run = _open(to, output_dir, run_id, name, "trial", trial.config)
    run.define_metric("epoch", hidden=True)
    for section in ("train", "val", "time"):
        run.define_metric(f"{section}/*", step_metric="epoch")
    run.define_metric("train/step_loss", step_metric="trainer/global_step")
    # `wandb sync` appends an offline start to the earlier ones.
    logged = trial.epochs * begun_offline if run.offline else run.summary.get("epochs_logged", 0)
    for epoch in trial.history[logged:]:
        run.log(content.epoch_values(epoch) | {"epochs_logged": epoch.epoch})
    return run, max(logged, trial.epochs)


def close_trial(run: wandb.Run, trial: Trial) -> None:
    if trial.status == "finished":
        run.log(content.trial_media(trial.classes, read_details(trial.folder, len(trial.classes))))
    run.summary.update(content.trial_summary(trial))
    _close(run, exit_code=0 if trial.state in ("finished", "stopped") else 1)


def _close(run: wandb.Run, exit_code: int) -> None:
    online, earlier = not run.offline, Path(run.settings.wandb_dir).glob(f"offline-run-*-{run.id}*/*.wandb")
    run.finish(exit_code)
    for log in earlier if online else ():  # syncing an older start would bring back its status
        log.with_suffix(".wandb.synced").touch()


def log_summary(to: Destination, output_dir: Path) -> None:
    """One run for the study, with the report's verdicts, scoreboards and heat maps."""
    from losslab.report.command import write_report  # loads matplotlib

    record = output_dir / FOLDER / "summary-id"
    record.parent.mkdir(exist_ok=True)
    # Two sweeps may share a folder, but only one may write to a run at a time.
    with FileLock(record.with_suffix(".lock"), timeout=4 * to.timeout):
        groups = write_report(output_dir).groups
        run_id = (record.exists() and record.read_text()) or uuid.uuid4().hex[:12]
        run = _open(to, output_dir, run_id, f"summary of {to.group_of(output_dir)}", "summary", {})
        write_text(record, run.id)
        run.log(content.study_media(groups))
        run.summary.update({"status": "finished", "verdict": " ".join(group.verdict for group in groups)})
        _close(run, exit_code=0)
