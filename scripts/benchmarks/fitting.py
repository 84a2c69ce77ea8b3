"""Which `data.fit` and `data.crop_scale` suit a set of photos.

    python scripts/benchmarks/fitting.py data=folder data.root=PHOTOS --fits stretch pad --scales 0.8

A frozen EfficientNet-B0 embeds the images, and a standardised, class-balanced logistic regression is scored
by macro-F1 over five folds, for three split seeds. With a scale, it trains on three augmented views of each.
"""

import argparse
import warnings

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import losslab
from losslab.data.splits import deal

MODEL = ("model=timm", "model.name=efficientnet_b0.ra_in1k", "model.pretrained=true")


@torch.no_grad()
def embedded(model, data, view=None):
    source, found = data.dataset.train.source, []
    for rows in np.array_split(np.arange(len(source.ids)), 1 + len(source.ids) // 16):
        images = torch.from_numpy(source.pixels[rows])
        if view is None:
            images = torch.from_numpy(source.preprocessing.view(images.numpy()))
        else:
            draws = data.augmentation.draw(len(rows), np.random.default_rng([view, rows[0]]))
            images = data.augmentation.frame(images, torch.from_numpy(draws))
        with torch.autocast("cpu", torch.bfloat16):
            found.append(model.embed(images.permute(0, 3, 1, 2)))
    return torch.cat(found).numpy()


def cross_validated(views, plain, dataset, seed):
    labels = dataset.train.source.labels
    fold_of, predicted = deal(labels, dataset.likeness.unit, 5, np.random.default_rng(seed)), labels.copy()
    for test in (fold_of == fold for fold in range(5)):
        fit = make_pipeline(
            StandardScaler(),
            LogisticRegression(C=0.1 / len(views), class_weight="balanced", tol=1e-3, max_iter=100),
        )
        fit.fit(np.concatenate([view[~test] for view in views]), np.tile(labels[~test], len(views)))
        predicted[test] = fit.predict(plain[test])
    return f1_score(labels, predicted, average="macro")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="+")
    parser.add_argument("--fits", nargs="+", default=["stretch"])
    parser.add_argument("--scales", nargs="+", default=[], help="tried with the first fit")
    args = parser.parse_intermixed_args()
    warnings.filterwarnings("ignore", "lbfgs failed to converge")
    for fit, scale in [
        (args.fits[0], None),
        *((args.fits[0], each) for each in args.scales),
        *((each, None) for each in args.fits[1:]),
    ]:
        module, data = losslab.parts(
            [*args.overrides, *MODEL, f"data.fit={fit}", f"data.crop_scale={scale or 1}"]
        )
        model = module.model.eval()
        if not scale:
            plain = embedded(model, data)
        views = [embedded(model, data, view) for view in range(3)] if scale else [plain]
        scores = [cross_validated(views, plain, data.dataset, seed) for seed in range(3)]
        print(
            f"{fit}, crop_scale {scale}: {np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
