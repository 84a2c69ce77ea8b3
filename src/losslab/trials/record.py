"""result.json, config.yaml and history.csv: the record of how far a trial has come."""

import platform
import uuid
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from losslab.errors import UserError
from losslab.storage.atomic import write_json, write_text
from losslab.storage.tables import write_csv
from losslab.storage.version import FORMAT
from losslab.trials.folder import BusyError, claim, read_result
from losslab.trials.trial import Trial


class Record:
    def __init__(self, trial: Trial, folder: Path) -> None:
        self.trial, self.folder = trial, folder
        blank = {
            "format": FORMAT,
            "status": "running",
            "id": trial.id,
            "seed": trial.config["seed"],
            "stopped": False,
            "error": None,
            **dict.fromkeys(("val", "test", "best_epoch", "classifier", "temperature", "device")),
            "epochs": 0,
            "samples": {},
            "classes": [],
            "class_counts": [],
            "timings": {"train": 0.0, "validation": 0.0, "total": 0.0},
            "run_id": f"{trial.id}{uuid.uuid4().hex[:6]}",
        }
        self.result: dict[str, Any] = blank | read_result(folder)
        self.result |= {"settings": trial.settings, "identity": trial.identity, "versions": _versions()}

    def begin(self, **facts: object) -> None:
        write_text(self.folder / "config.yaml", yaml.safe_dump(self.trial.config, sort_keys=False))
        self.update(status="running", stopped=False, error=None, **facts)

    def update(self, **fields: object) -> None:
        write_json(self.folder / "result.json", self.result | fields)
        self.result |= fields

    def add_epochs(self, history: list[dict[str, Any]], best_epoch: int, seconds: float) -> None:
        write_csv(self.folder / "history.csv", list(history[0]), (row.values() for row in history))
        best = history[best_epoch - 1]
        self.update(
            epochs=len(history),
            best_epoch=best_epoch,
            val={
                key[4:]: value
                for key, value in best.items()
                if key.startswith("val_") and key != "val_seconds"
            },
            timings={
                "train": round(sum(row["train_seconds"] for row in history), 3),
                "validation": round(sum(row["val_seconds"] for row in history), 3),
                "total": round(seconds, 3),
            },
        )

    def abandon(self, status: str, message: str = "", traceback: str = "") -> None:
        """Say why the trial ended early, unless it has finished or the disk has no room even for that."""
        with suppress(UserError):
            self.result |= read_result(self.folder)
            if self.result["status"] != "finished":
                error = {"message": message, "traceback": traceback} if status == "failed" else None
                self.result |= {"status": status, "error": error}
                self.update()


def record_failure(trial: Trial, message: str, traceback: str) -> None:
    """For a trial whose own process could not: it was killed, or it never got as far as its folder."""
    with suppress(BusyError, UserError), claim(trial) as folder:
        record = Record(trial, folder)
        if (record.result["error"] or {}).get("message") != message:
            record.abandon("failed", message, traceback)


@cache
def _versions() -> dict[str, str]:
    names = ("losslab", "torch", "torchvision", "pytorch-lightning", "torchmetrics", "timm", "hydra-core")
    return {"python": platform.python_version()} | {name: version(name) for name in names}
