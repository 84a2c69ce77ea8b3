"""Intervals over images, from made-up answers whose truth is known."""

from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from losslab.metrics.scores import answer, score
from losslab.records.groups import group_trials
from losslab.records.images import Answers
from losslab.records.resampling import Resampler
from losslab.records.verdict import judge
from losslab.scoreboard import METRICS
from tests.report.synthetic import trial


def read(one, *_):
    return one.tested


@pytest.mark.parametrize("metric", METRICS)
def test_a_resample_scores_as_its_images_repeated(metric):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(7, (90,), generator=generator)
    points = (torch.randn(90, 8, generator=generator) + 1.5 * torch.eye(8)[labels]).round()  # with ties
    answers, one = answer(points, lambda block: block, labels, 1.5), trial("ce")
    one.tested = vars(answers) | {"group": np.arange(90) // 3}
    resampler = Resampler([one], metric, resamples=3, read=read)
    for weights, found in zip(resampler._weights.T, resampler.scores([one]), strict=True):
        rows = np.repeat(np.arange(90), np.repeat(weights, 3).astype(int))
        repeated = Answers(**{each.name: getattr(answers, each.name)[rows] for each in fields(Answers)})
        assert found == pytest.approx(score(repeated)[metric], abs=1e-5)


def run(loss, seed, label, right, group, **settings):
    one = trial(loss, seed, settings=settings, samples={"test": len(label)})
    one = replace(one, test={"accuracy": right.mean()}, val={"accuracy": 0.5})
    one.tested = {"label": label, "predicted": np.where(right, label, 1 - label), "group": group}
    return one


def compare(trials):
    return judge(group_trials(trials)[0], "ce", "accuracy", 0, read=read).comparisons[0]


@pytest.mark.parametrize("views", [1, 5])
def test_equal_losses_that_suit_different_images_are_rarely_called_different(views):
    rng, calls, by_seeds_alone = np.random.default_rng(0), [], []
    label, group = np.repeat(np.arange(60) % 2, views), np.repeat(np.arange(60), views)
    for _ in range(100):
        suits = {loss: np.repeat(rng.random(60) < 0.7, views) for loss in ("ce", "x")}
        trials = [
            run(loss, seed, label, suits[loss] ^ (rng.random(len(label)) < 0.02), group)
            for loss in suits
            for seed in range(4)
        ]
        calls.append(compare(trials).finding != "cannot tell")
        plain = judge(group_trials(trials)[0], "ce", "accuracy", 0, read=lambda *_: {"group": group})
        by_seeds_alone.append(plain.comparisons[0].finding != "cannot tell")
    assert np.mean(calls) <= 0.1 < 0.4 < np.mean(by_seeds_alone)


def test_folds_pool_and_further_splits_do_not_count_an_image_twice():
    rng, label, rows = np.random.default_rng(0), np.arange(300) % 2, np.arange(300)
    right = {"ce": rng.random(300) < 0.7, "x": rng.random(300) < 0.8}

    def folded(*split_seeds):
        return [
            run(
                loss,
                seed,
                label[part],
                right[loss][part],
                part,
                **{"data.folds": 3, "data.fold": fold, "data.split_seed": split},
            )
            for split in split_seeds
            for fold, part in enumerate(np.split(np.random.default_rng(split).permutation(rows), [50, 150]))
            for loss in right
            for seed in (0, 1)
        ]

    differences = right["x"].astype(int) - right["ce"]
    for one in (compare(folded(0)), compare(folded(0, 1, 2))):
        assert one.mean == pytest.approx(differences.mean())
        assert one.interval.high - one.mean == pytest.approx(1.96 * differences.std() / 300**0.5, rel=0.08)
        assert one.interval.seeds_share < 0.05
