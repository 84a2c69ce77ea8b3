"""Made-up trial folders in the stored format, for the report's tests and its benchmark."""

import csv
import hashlib
import json
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from losslab.records.trial import Trial
from losslab.scoreboard import LOWER_IS_BETTER, METRICS

CLASSES = ("cat", "dog", "fox", "owl")


def result(loss, seed=0, val=0.7, test=0.7, *, state="finished", settings=None, identity=None, **fields):
    """A result.json. Every metric takes the given score, or one minus it where lower is better."""

    def scores(value):
        return {metric: 1 - value if metric in LOWER_IS_BETTER else value for metric in METRICS}

    classes = list(fields.pop("classes", CLASSES))
    return {
        "format": 1,
        "status": "interrupted" if state == "stopped" else state,
        "stopped": state == "stopped",
        "seed": seed,
        "settings": {
            "loss.name": loss,
            "optimizer.lr": 0.002,
            "model.name": "resnet18",
            "data.name": "synthetic",
            "trainer.max_epochs": 3,
            "select": "f1",
            "seed": seed,
            **(settings or {}),
        },
        "identity": {"data": "d0", "precision": "fp32", "code": "c0", "loss_code": "l0", **(identity or {})},
        "samples": {"train": 5000, "val": 1000, "test": 10000},
        "classes": classes,
        "class_counts": [100] * len(classes),
        "epochs": 3,
        "classifier": "trained",
        "val": scores(val),
        "test": scores(test) if state == "finished" else None,
        "timings": {"train": 10.0 + seed, "validation": 1.0, "total": 12.0 + seed},
        "device": "cpu",
        "error": {"message": "Diverged at epoch 2.", "traceback": "Traceback\n  <here>"}
        if state == "failed"
        else None,
        **fields,
    }


def write_trial(study: Path, *args, name=None, **kwargs) -> Path:
    """Write a trial's folder; the arguments are those of `result`."""
    content = result(*args, **kwargs)
    digest = hashlib.sha256(json.dumps([content["settings"], content["identity"]]).encode()).hexdigest()[:12]
    folder = study / f"{name or 'trial'}-{digest}"
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(content))
    history = [
        [epoch, 2 / epoch, *(score * (epoch / content["epochs"]) ** 0.3 for score in content["val"].values())]
        for epoch in range(1, content["epochs"] + 1)
    ]
    with (folder / "history.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["epoch", "train_loss", *(f"val_{key}" for key in METRICS)], *history])
    if content["test"]:
        rng = np.random.default_rng(int(digest, 16))
        (folder / "details.json").write_text(
            json.dumps(details(len(content["classes"]), content["test"]["f1"], rng))
        )
    return folder


def details(num_classes, accuracy, rng):
    true = np.repeat(np.arange(num_classes), 50)
    guess = (true + rng.geometric(0.5, true.size)) % num_classes
    predicted = np.where(rng.random(true.size) < accuracy, true, guess)
    cells, counts = np.unique(true * num_classes + predicted, return_counts=True)
    hits = np.bincount(true[true == predicted], minlength=num_classes)
    claimed = np.bincount(predicted, minlength=num_classes)
    centres = (np.arange(3, 15) + 0.5) / 15

    def bins(power):
        return {
            "confidence": [None] * 3 + centres.tolist(),
            "accuracy": [None] * 3 + (centres**power).tolist(),
            "count": [0] * 3 + list(range(10, 130, 10)),
        }

    return {
        "per_class": {
            "precision": [
                hit / n if n else None for hit, n in zip(hits.tolist(), claimed.tolist(), strict=True)
            ],
            "recall": (hits / 50).tolist(),
            "f1": (2 * hits / (50 + claimed)).tolist(),
            "support": [50] * num_classes,
        },
        "confusion": np.stack([*divmod(cells, num_classes), counts], axis=1).tolist(),
        "reliability": {"raw": bins(rng.uniform(0.5, 1.6)), "scaled": bins(rng.uniform(0.95, 1.05))},
    }


def trial(*args, **kwargs) -> Trial:
    """A trial in memory; the arguments are those of `result`."""
    return TypeAdapter(Trial).validate_python({**result(*args, **kwargs), "folder": "nowhere"})


def seeds(loss, tests, *, start=0, val=0.7, **kwargs) -> list[Trial]:
    """One setting's trials on consecutive seeds. A test score of None is a diverged run."""
    return [
        trial(loss, seed, val, test, state="failed" if test is None else "finished", **kwargs)
        for seed, test in enumerate(tests, start)
    ]


def beta(value) -> dict:
    return {"loss.beta": value}
