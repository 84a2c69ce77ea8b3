"""How often the report's intervals hold the truth, over many small studies of real models.

    python scripts/verdict_coverage.py data=cifar10

A frozen ResNet-18 turns the set's images into features. Linear heads are trained on small samples of them,
with losslab's losses, and scored on a large held-out pool. Each study draws its validation and test images
from that pool, and is judged by the report's own code. The truth is the gap on the whole pool, averaged
over many seeds, for the training images and the settings that the study used.
"""

import argparse
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import torch

import losslab
from losslab import losses
from losslab.records.formulas import class_scores
from losslab.records.groups import group_trials
from losslab.records.trial import Trial
from losslab.records.verdict import judge

WIDTH, CLASSES, VIEWS = 32, 10, 4
SOURCE, POOL = 8000, 12_000  # images to draw training sets from, and to hold out
TRAINING_SETS, ALL_SEEDS, FOLD_SEEDS = 20, 40, 10
TRAIN, STEPS, BATCH, RATES = 600, 60, 32, (0.02, 0.05, 0.1, 0.25, 0.6)
LOSSES = {
    "ce": lambda counts: losses.CrossEntropyLoss(),
    "ce again": lambda counts: losses.CrossEntropyLoss(),  # with other random streams
    "modulated_ce": lambda counts: losses.ModulatedCrossEntropyLoss(),
    "label_smoothing": lambda counts: losses.LabelSmoothingLoss(0.3),
    "poly1": lambda counts: losses.Poly1Loss(8.0),
    "logit_adjusted": losses.LogitAdjustedLoss,
}


@dataclass(frozen=True)
class Design:
    name: str
    images: int  # to test on; with folds, in all
    seeds: int = 5
    rivals: tuple[str, ...] = ("poly1",)
    tail: float = 1
    grouped: bool = False  # each test image comes in several views
    folds: int = 0
    rates: tuple[float, ...] = (0.1,)  # of several, each loss picks one on a further seed
    metric: str = "f1"


TAIL = {"tail": 50, "rivals": ("logit_adjusted",)}
DESIGNS = (
    Design("100 test images", 100),
    Design("500 test images", 500),
    Design("3,000 test images", 3000),
    Design("500 test images, 2 seeds", 500, 2),
    Design("500 test images, 10 seeds", 500, 10),
    Design("50:1 tail, 100 test images", 100, **TAIL),
    Design("50:1 tail, 500 test images", 500, **TAIL),
    Design("50:1 tail, 3,000 test images", 3000, **TAIL),
    Design("50:1 tail, 500 test images, balanced accuracy", 500, metric="balanced_accuracy", **TAIL),
    Design("50:1 tail, 100 test images, 2 seeds, equal losses", 100, 2, ("ce again",), 50),
    Design("150 groups of 4 views", 150, grouped=True),
    Design(
        "4 rivals, each the best of 5 rates, 500 test images", 500, rivals=tuple(LOSSES)[1:5], rates=RATES
    ),
    Design("5 folds of 400 images", 400, folds=5),
    Design("5 folds of 600 images, 50:1 tail, 3 seeds", 600, 3, folds=5, **TAIL),
    Design(
        "5 folds of 600 images, 50:1 tail, 3 seeds, 4 rivals, each the best of 4 rates",
        *(600, 3, tuple(LOSSES)[2:], 50),
        folds=5,
        rates=RATES[:4],
    ),
)


def features(overrides):
    """[views, images, WIDTH] and the labels. Views after the first are shifted or mirrored, for a third of
    the pool.
    """
    module, data = losslab.parts(
        [*overrides, "model=resnet18", "model.pretrained=true", "model.input_size=64"]
    )
    train, model = data.dataset.train, module.model.eval()
    rows = np.random.default_rng(0).permutation(len(train))[: SOURCE + POOL]
    found = torch.zeros(VIEWS, len(rows), model.embedding_size)
    with torch.no_grad():
        for view in range(VIEWS):
            for start in range(SOURCE if view else 0, SOURCE + POOL // 3 if view else len(rows), 250):
                images = torch.from_numpy(train.read(rows[start : start + 250])).permute(0, 3, 1, 2)
                found[view, start : start + 250] = model.embed(
                    (images.flip(3) if view % 2 else images).roll(view // 2, 2)
                )
    found -= found[0, :SOURCE].mean(0)
    found = found @ torch.linalg.svd(found[0, :SOURCE], full_matrices=False).Vh[:WIDTH].T
    return (found / found[0].std()).numpy(), train.labels[rows]


def quotas(total, tail):
    shares = tail ** -np.linspace(0, 1, CLASSES)
    return np.maximum(1, np.rint(total * shares / shares.sum())).astype(int)


class Bench:
    def __init__(self, points, labels):
        self.points, self.labels, self.rng = torch.from_numpy(points), labels, np.random.default_rng(0)

    def draw(self, counts, start, stop, *, replace=True):
        """That many rows of each class, as losslab's stratified splits have."""
        among = (start + np.flatnonzero(self.labels[start:stop] == c) for c in range(CLASSES))
        return np.concatenate(
            [self.rng.choice(rows, n, replace) for rows, n in zip(among, counts, strict=True)]
        )

    def heads(self, sets, loss, rate, seeds, counts):
        """[sets, seeds, WIDTH + 1, CLASSES], all trained at once. A seed fixes the start and the batches."""
        chance = torch.Generator().manual_seed(int(loss == "ce again"))
        weight = (0.1 * torch.randn(len(sets), seeds, WIDTH + 1, CLASSES, generator=chance)).requires_grad_()
        optimizer, criterion = torch.optim.Adam([weight], rate, fused=True), LOSSES[loss](counts.tolist())
        rows, labels = torch.from_numpy(sets), torch.from_numpy(self.labels)
        for step in range(STEPS):
            optimizer.param_groups[0]["lr"] = rate * (1 - step / STEPS)
            picks = torch.randint(sets.shape[1], (len(sets), seeds * BATCH), generator=chance)
            batch = rows.gather(1, picks).view(len(sets), seeds, BATCH)
            logits = self.points[0][batch] @ weight[:, :, :-1] + weight[:, :, -1:]
            optimizer.zero_grad()
            (criterion(logits.flatten(0, 2), labels[batch].flatten()) * len(sets) * seeds).backward()
            optimizer.step()
        return weight.detach()

    def answers(self, heads, rows, view=0):
        """[seeds, rows]"""
        flat = heads.transpose(0, 1).flatten(1)
        logits = torch.addmm(flat[-1], self.points[view, rows], flat[:-1]).view(len(rows), -1, CLASSES)
        return logits.numpy().argmax(2).T.astype(np.int8)

    def truth(self, predicted, labels, design):
        """The mean score over seeds, with the pool's classes weighted to the design's shares."""
        weights = (quotas(design.images, design.tail) / np.bincount(labels))[labels]
        return np.mean([score(each, labels, weights)[design.metric] for each in predicted])

    @cache  # noqa: B019 (the bench lives as long as the script)
    def training_sets(self, tail):
        return np.stack(
            [self.draw(quotas(TRAIN, tail), 0, SOURCE, replace=False) for _ in range(TRAINING_SETS)]
        )

    @cache  # noqa: B019
    def pool_answers(self, loss, rate, tail, grouped):
        """[sets, seeds, views, pool]"""
        heads = self.heads(self.training_sets(tail), loss, rate, ALL_SEEDS, quotas(TRAIN, tail))
        rows = np.arange(SOURCE, SOURCE + (POOL // 3 if grouped else POOL))
        views = range(VIEWS if grouped else 1)
        return np.stack([np.stack([self.answers(each, rows, view) for view in views], 1) for each in heads])

    def plain_studies(self, design, count):
        """Each study's trials, and the true score of each of its (loss, rate, fold)."""
        settings = [(loss, rate) for loss in ("ce", *design.rivals) for rate in design.rates]
        answers = {each: self.pool_answers(*each, design.tail, design.grouped) for each in settings}
        _, _, views, size = answers[settings[0]].shape
        labels = np.tile(self.labels[SOURCE : SOURCE + size], (views, 1))
        truths = [
            {
                (*each, None): self.truth(answers[each][index].reshape(ALL_SEEDS, -1), labels.ravel(), design)
                for each in settings
            }
            for index in range(TRAINING_SETS)
        ]
        searches = len(design.rates) > 1
        for index in (number % TRAINING_SETS for number in range(count)):
            val, test = (
                self.draw(quotas(design.images, design.tail), SOURCE, SOURCE + size) - SOURCE for _ in "vt"
            )
            seeds, trials = self.rng.permutation(ALL_SEEDS)[: design.seeds + searches], []

            def run(setting, seed, index=index, val=val, test=test, seeds=seeds):
                own = answers[setting][index, seeds[seed]]
                found = [(own[:, rows].ravel(), labels[:, rows].ravel()) for rows in (val, test)]
                return trial(*setting, seed, None, design, *found, np.tile(np.arange(len(test)), views))

            for loss in ("ce", *design.rivals):
                tried = [run((loss, rate), 0) for rate in design.rates]
                best = max(tried, key=lambda each: each.val[design.metric]).settings["optimizer.lr"]
                trials += tried + [run((loss, best), seed) for seed in range(1, len(seeds))]
            yield trials, truths[index]

    def folded_studies(self, design, count):
        counts, pool = quotas(design.images, design.tail), np.arange(SOURCE, SOURCE + POOL // 2)
        for _ in range(count // 20):
            sets = [self.draw(counts, 0, SOURCE, replace=False) for _ in range(20)]
            fold_of = np.arange(counts.sum()) % design.folds  # the rows are in order of their classes
            size = min((fold_of != fold).sum() for fold in range(design.folds))
            rest = np.stack(
                [
                    self.rng.permutation(rows[fold_of != fold])[:size]
                    for rows in sets
                    for fold in range(design.folds)
                ]
            )
            names, seeds = ("ce", *design.rivals), design.seeds + (len(design.rates) > 1)
            heads = {
                (loss, rate): self.heads(rest, loss, rate, FOLD_SEEDS, counts)
                for loss in names
                for rate in design.rates
            }
            for number, rows in enumerate(sets):
                trials, truths = [], {}
                for loss, fold in product(names, range(design.folds)):
                    places, at = np.flatnonzero(fold_of == fold), number * design.folds + fold
                    parts = self.draw(quotas(len(places), design.tail), pool[0], pool[-1]), rows[places]

                    def run(rate, seed, loss=loss, fold=fold, at=at, parts=parts, places=places, heads=heads):
                        own = heads[loss, rate][at, seed : seed + 1]
                        found = [(self.answers(own, rows)[0], self.labels[rows]) for rows in parts]
                        return trial(loss, rate, seed, fold, design, *found, places)

                    tried = [run(rate, 0) for rate in design.rates]
                    best = max(tried, key=lambda each: each.val[design.metric]).settings["optimizer.lr"]
                    trials += tried + [run(best, seed) for seed in range(1, seeds)]
                    on_pool = self.answers(heads[loss, best][at], pool)
                    truths[loss, best, fold] = self.truth(on_pool, self.labels[pool], design)
                yield trials, truths


def score(predicted, labels, weights=None):
    cells = np.bincount(labels * CLASSES + predicted, weights, CLASSES**2).reshape(CLASSES, CLASSES)
    return class_scores(cells.diagonal(), cells.sum(0), cells.sum(1))


def trial(loss, rate, seed, fold, design, val, test, groups):
    settings = {
        "loss.name": loss,
        "optimizer.lr": rate,
        "data.fold": fold,
        "data.folds": design.folds or None,
    }
    scores = {
        name: {design.metric: float(score(*each)[design.metric])}
        for name, each in (("val", val), ("test", test))
    }
    made = Trial(Path(), "finished", seed, settings, {}, samples={"test": len(groups)}, **scores)
    made.tested = {"predicted": test[0].astype(int), "label": test[1], "group": groups}
    return made


def measure(studies, design):
    rows, own = [], []
    for trials, truths in studies:
        verdict = judge(group_trials(trials)[0], "ce", design.metric, 0, read=lambda each, *_: each.tested)
        true = {
            loss: np.mean(
                [truths[loss, one.values["optimizer.lr"], draw.fold] for draw, one in each.winners.items()]
            )
            for loss, each in verdict.winners.items()
        }
        by_name = sorted(verdict.comparisons, key=lambda one: one.choice)
        rows.append(
            [
                (true[one.choice] - true["ce"], one.mean, one.interval.low, one.interval.high)
                for one in by_name
            ]
        )
        stated = verdict.score(verdict.recommended)[1]
        own.append(stated.low <= true[verdict.recommended] <= stated.high)
    gap, found, low, high = np.moveaxis(np.array(rows), 2, 0)
    held, anew = (((low <= truth) & (truth <= high)).all(1).mean() for truth in (gap, gap.mean(0)))
    width, matters = np.median(high - low) / 2, np.abs(gap) > 0.01
    detected = f"{np.where(gap > 0, low > 0, high < 0)[matters].mean():.0%}" if matters.mean() > 0.05 else ""
    ratio = width / np.quantile(np.abs(found - gap), 0.95)
    cells = (
        f"{held:.1%} | {width:.3f} | {ratio:.2f} | {np.median(np.abs(gap)):.3f} | {detected} | {anew:.1%} | "
        f"{np.mean(own):.1%}"
    )
    return f"| {design.name} | {cells} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", help="a data set of ten classes and 20,000 training images")
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", type=int, nargs="+", default=range(len(DESIGNS)), help="designs, from 0")
    parser.add_argument(
        "--features", type=Path, default="outputs/features.npz", help="kept here between runs"
    )
    args = parser.parse_intermixed_args()
    if not args.features.exists():
        args.features.parent.mkdir(parents=True, exist_ok=True)
        np.savez(args.features, *features(args.overrides))
    bench = Bench(*np.load(args.features).values())
    print(
        "| Design | Truth held | Half-width | Over the 95th percentile of errors | True gap | A gap over "
        "0.01 is found | Held, training set anew | Own score held |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for design in (DESIGNS[index] for index in args.only):
        studies = (bench.folded_studies if design.folds else bench.plain_studies)(design, args.studies)
        print(measure(studies, design), flush=True)


if __name__ == "__main__":
    main()
