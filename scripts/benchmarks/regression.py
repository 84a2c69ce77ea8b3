"""What scikit-learn's logistic regression scores on the features and folds of a `losslab compare` study.

    python scripts/benchmarks/regression.py outputs/photos ~/photos

The features are standardised, and the classes balanced. Each fold trains on all the other folds' images.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import losslab
from losslab.inference import Predictor
from losslab.records.images import read_predictions


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", type=Path)
    parser.add_argument("images", type=Path, help="the folder that the images' ids start from")
    args = parser.parse_args()
    trials = [trial for trial in losslab.load(args.study).trials if trial.status == "finished"]
    tables = (read_predictions(trial.folder) for trial in trials)
    tested = sorted({tuple(zip(each.id, each.label, strict=True)) for each in tables})
    folds, names, labels = zip(
        *((fold, *image) for fold, images in enumerate(tested) for image in images), strict=True
    )
    predictor = Predictor.load(args.study)
    predictor.model.standardise = predictor.model.projection = torch.nn.Identity()
    pixels = np.stack([predictor.preprocessing.load(args.images / name) for name in names])
    features = np.concatenate([predictor.embed(each) for each in np.array_split(pixels, len(names) // 16)])
    print("| C | Macro-F1 |\n|--:|--:|")
    for strength in (1, 0.1, 0.01):
        regression = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
        predicted = cross_val_predict(
            make_pipeline(StandardScaler(), regression), features, np.array(labels), cv=PredefinedSplit(folds)
        )
        print(f"| {strength} | {f1_score(labels, predicted, average='macro'):.3f} |", flush=True)


if __name__ == "__main__":
    main()
