"""How well the report finds planted wrong labels, beside cleanlab on the same predictions.

    python scripts/benchmarks/wrong_labels.py

A tenth of the labels of 3,000 images of the bundled sample are moved to another class. Two losses are then
trained on three folds with two seeds, and cleanlab gets their mean out-of-fold probabilities.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues

import losslab
from losslab.data.conditions import corrupt
from losslab.data.fashion import fashion_sample
from losslab.records.images import Answers, read_images, read_predictions
from losslab.report.command import write_report

SWEEP = (
    "data=npz data.folds=3 loss=ce,label_smoothing seed=0,1 model=resnet32 model.stem=standard "
    "trainer.max_epochs=8"
)


def main():
    sample, rng = fashion_sample(), np.random.default_rng(0)
    rows = rng.permutation(len(sample.labels))[:3000]
    labels = corrupt(sample.labels[rows], 10, 0.1, rng)
    wrong = labels != sample.labels[rows]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/set.npz", train_images=sample.pixels[rows], train_labels=labels)
        study = losslab.train(
            f"{SWEEP} data.crop_padding=0 data.root={folder}/set.npz output_dir={folder}", multirun=True
        )
        write_report(study.folder)
        with next(Path(folder).glob("report/*/likely-wrong-labels.csv")).open() as file:
            ours = [int(row["id"].removeprefix("train/")) for row in csv.DictReader(file)]
        probabilities = np.zeros((len(labels), 10))
        for trial in study.trials:
            places = [int(name.removeprefix("train/")) for name in read_predictions(trial.folder).id]
            probabilities[places] += read_images(trial.folder, Answers).probabilities
    probabilities /= probabilities.sum(1, keepdims=True)
    theirs = find_label_issues(labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1)
    print("| | Flagged | Precision | Recall | Precision of the first 100 |\n|---|--:|--:|--:|--:|")
    for name, found in (("losslab", wrong[ours]), ("cleanlab", wrong[theirs])):
        print(
            f"| {name} | {len(found)} | {found.mean():.2f} | {found.sum() / wrong.sum():.2f} | "
            f"{found[:100].mean():.2f} |"
        )


if __name__ == "__main__":
    main()
