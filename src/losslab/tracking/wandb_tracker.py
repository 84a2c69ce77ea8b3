"""The tracker behind `logger=wandb`."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from losslab.storage.atomic import write_text
from losslab.tracking import content
from losslab.tracking.courier import Courier, courier_for, in_brief, say
from losslab.tracking.destination import FOLDER, NAME_LIMIT, Destination
from losslab.tracking.tracker import Tracker


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        say(f"could not log {what} ({in_brief(error)}). The local files are unaffected.")


class WandbTracker(Tracker):
    """One W&B run for each trial, and one for the study. `settings` are the fields of `Destination`."""

    def __init__(self, **settings: Any) -> None:
        self._destination = Destination.checked(settings)
        self._disabled = (self._destination.mode or os.environ.get("WANDB_MODE")) == "disabled"
        self._courier: Courier | None = None  # set while a run is open

    def start(
        self,
        *,
        folder: Path,
        output_dir: Path,
        run_id: str,
        name: str,
        config: dict[str, Any],
        history: list[dict[str, Any]],
    ) -> None:
        if self._disabled:
            return
        with _harmless("this trial"):
            self._open(output_dir, run_id, name, "trial", config)
        for row in history:  # the service may lack some; the client skips those it has
            self.log_epoch(row)

    def log_epoch(self, row: dict[str, Any]) -> None:
        if self._courier:
            with _harmless("an epoch"):
                self._courier.send({"do": "log", "values": content.epoch_values(row)})

    def finish(self, result: dict[str, Any], details: dict[str, Any] | None) -> None:
        if not self._courier:
            return
        summary, media = {}, {}
        with _harmless("the scores"):
            summary = content.trial_summary(result)
            media = content.trial_media(result["classes"], details) if details else {}
        self._close(summary, media, exit_code=0 if summary.get("status") in ("finished", "stopped") else 1)

    def summarize(self, output_dir: Path) -> None:
        if self._disabled:
            return
        with _harmless("the study's summary"):
            from losslab.tracking.study import study_content  # loads pandas and matplotlib

            record = output_dir / FOLDER / "summary-id"
            record.parent.mkdir(exist_ok=True)
            # Two sweeps may share a folder, but only one may write to a run at a time.
            with FileLock(record.with_suffix(".lock"), timeout=4 * self._destination.timeout):
                summary, media = study_content(output_dir)
                if not record.exists():
                    write_text(record, uuid.uuid4().hex[:12])
                name = f"summary of {self._destination.group_of(output_dir)}"
                self._open(output_dir, record.read_text(), name, "summary", {})
                self._close(summary, media, exit_code=0)

    def _open(self, output_dir: Path, run_id: str, name: str, job_type: str, config: dict[str, Any]) -> None:
        self._courier = None
        to, root = self._destination, output_dir.resolve()
        settings = {
            "root_dir": str(root),
            "run_id": run_id,
            "run_name": name[:NAME_LIMIT],
            "run_job_type": job_type,
            "run_group": to.group_of(root),
            "run_tags": to.tags or None,
            "run_notes": to.notes,
            "project": to.project,
            "entity": to.entity,
            "mode": to.mode,
            "x_disable_stats": not to.system_metrics,
            "x_disable_machine_info": not to.system_metrics,
            "x_stats_pid": os.getpid(),
        }
        given = {key: value for key, value in settings.items() if value is not None}  # the rest: WANDB_*
        self._courier = courier_for(root / FOLDER, to.timeout)
        self._courier.send({"do": "open", "settings": given, "config": config})

    def _close(self, summary: dict[str, Any], media: dict[str, Any], exit_code: int) -> None:
        assert self._courier
        courier, self._courier = self._courier, None
        courier.send({"do": "close", "summary": summary, "media": media, "exit_code": exit_code})
        courier.wait()  # another worker may resume this run next
