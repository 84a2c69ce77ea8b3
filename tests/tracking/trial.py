"""A small trial, as a tracker sees it."""

import json
from pathlib import Path

import yaml

CONFIG = {
    "seed": 0,
    "select": "f1",
    "loss": {"name": "modulated_ce", "beta": 4, "gamma": 5},
    "optimizer": {"lr": 0.002, "betas": [0.9, 0.999]},
}
VAL_F1 = [0.5, 0.75, 0.625, 0.6875]
DETAILS = {
    "per_class": {
        "precision": [1.0, 0.6, None],
        "recall": [0.5, 1.0, None],
        "f1": [2 / 3, 0.75, None],
        "support": [4, 3, 0],
    },
    "confusion": [[0, 0, 2], [0, 1, 2], [1, 1, 3]],
}


def row(epoch: int) -> dict:
    scores = {"val_f1": VAL_F1[epoch - 1], "val_recall@1": 0.25, "val_nmi": None}
    return {"epoch": epoch, "lr": 0.1, "train_loss": 1 / epoch, **scores, "train_seconds": 2.0}


def result(status: str = "finished", **changes) -> dict:
    return {
        "status": status,
        "id": "0123456789ab",
        "stopped": False,
        "settings": {"select": "f1"},
        "classes": ["cat", "<b>dög</b>", "=1+1"],
        "samples": {"train": 20, "val": 7, "test": 7},
        "epochs": 3,
        "best_epoch": 2,
        "val": {"f1": 0.75, "nmi": None},
        "test": {"f1": 0.7} if status == "finished" else None,
        "timings": {"total": 6.5},
        "error": None,
        **changes,
    }


def start(tracker, output_dir: Path, run_id: str = "r1", *, done: int = 0, until: int = 3) -> None:
    """Start or resume a trial with `done` epochs behind it, and log those up to `until`."""
    tracker.start(
        folder=output_dir / f"trial-{run_id}",
        output_dir=output_dir,
        run_id=run_id,
        name=f"trial {run_id}",
        config=CONFIG,
        history=[row(epoch) for epoch in range(1, done + 1)],
    )
    for epoch in range(done + 1, until + 1):
        tracker.log_epoch(row(epoch))


def store(output_dir: Path, loss: str, seed: int, f1: float, logger: dict, **parameters) -> None:
    """Write a finished trial's folder."""
    name = "-".join(map(str, [loss, *parameters.values(), seed]))
    settings = {"data.name": "toy", "model.name": "net", "select": "f1", "seed": seed, "loss.name": loss}
    stored = result(
        format=1,
        id=name,
        seed=seed,
        identity={"data": "d", "precision": "fp32", "code": "c", "loss_code": loss},
        settings=settings | {f"loss.{key}": value for key, value in parameters.items()},
        val={"f1": f1},
        test={"f1": f1 - 0.125},
    )
    folder = output_dir / name
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(stored))
    (folder / "config.yaml").write_text(yaml.safe_dump({"logger": logger, "output_dir": str(output_dir)}))
