import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.cluster import KMeans

from losslab.metrics import scores as scoring
from losslab.metrics.calibration import fit_temperature
from losslab.metrics.classification import compare_clusters
from losslab.metrics.kmeans import kmeans
from losslab.metrics.retrieval import neighbour_ranks
from losslab.scoreboard import METRICS

seeds = st.integers(0, 2**31)


def answers(points, logits, labels, temperature):
    rows = iter([logits[:1], *logits.split(max(1, scoring.BLOCK_CELLS // logits.shape[1]))])
    return scoring.answer(points, lambda block: next(rows), labels, temperature)


def score(*arguments):
    return scoring.score(answers(*arguments))


def blobs(seed, count=600, classes=6, spread=1.0, width=16):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, count, p=rng.dirichlet(np.full(classes, 3.0)))
    points = rng.normal(size=(classes, width))[labels] + spread * rng.normal(size=(count, width))
    return torch.tensor(points, dtype=torch.float32), torch.tensor(labels)


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@given(seeds)
def test_class_scores_equal_scikit_learns_with_imbalance_and_absent_classes(seed):
    points, labels = blobs(seed, count=80, classes=5, width=9)
    logits = 2 * points + 3 * F.one_hot(labels, 9)
    logits[:, 8] = -30  # neither present nor predicted
    predicted = logits.argmax(1)
    ours, more = score(points, logits, labels, 2.0), scoring.details(answers(points, logits, labels, 2.0), 9)

    assert list(ours) == list(METRICS)
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted), abs=1e-6)
    assert ours["f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"), abs=1e-6)
    assert ours["kappa"] == pytest.approx(metrics.cohen_kappa_score(labels, predicted), abs=1e-5)
    present, scaled = labels.unique(), answers(points, logits, labels, 2.0).probabilities
    against_the_rest = (labels[:, None] == present).numpy(), scaled[:, present]
    for key, value in {
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "worst_recall": metrics.recall_score(labels, predicted, labels=present, average=None).min(),
        "mcc": metrics.matthews_corrcoef(labels, predicted),
        "quadratic_kappa": metrics.cohen_kappa_score(labels, predicted, labels=range(9), weights="quadratic"),
        "top5": metrics.top_k_accuracy_score(labels, logits, k=5, labels=range(9)),
        "auroc": metrics.roc_auc_score(*against_the_rest),
        "average_precision": metrics.average_precision_score(*against_the_rest),
    }.items():
        assert ours[key] == pytest.approx(value, abs=1e-6), key
    for key, temperature in (("", 1), ("_scaled", 2)):
        p = (logits.double() / temperature).softmax(1).numpy()
        assert ours[f"nll{key}"] == pytest.approx(metrics.log_loss(labels, p, labels=range(9)), rel=1e-4)
        bins, gaps = np.minimum(p.max(1) * 15, 14).astype(int), p.max(1) - (predicted == labels).numpy()
        assert ours[f"ece{key}"] == pytest.approx(
            sum(abs(gaps[bins == b].sum()) for b in range(15)) / 80, abs=1e-5
        )

    theirs = metrics.precision_recall_fscore_support(labels, predicted, labels=range(9), zero_division=np.nan)
    for key, column in zip(("precision", "recall", "f1", "support"), theirs, strict=True):
        np.testing.assert_allclose(np.array(getattr(more.per_class, key), dtype=float), column, atol=1e-6)
    matrix = metrics.confusion_matrix(labels, predicted, labels=range(9))
    assert more.confusion == [[i, j, matrix[i, j]] for i, j in zip(*matrix.nonzero(), strict=True)]
    assert sum(more.reliability["raw"].count) == 80


@given(seeds)
def test_cluster_scores_equal_their_definitions(seed):
    labels, clusters = torch.randint(4, (2, 40), generator=torch.Generator().manual_seed(seed))
    ours = compare_clusters(clusters, labels)
    assert ours["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(labels, clusters), abs=1e-5)
    pairs = list(itertools.combinations(range(40), 2))
    together = [[bool(groups[i] == groups[j]) for i, j in pairs] for groups in (labels, clusters)]
    assert ours["pair_f1"] == pytest.approx(metrics.f1_score(*together))


@given(seeds, st.integers(2, 120), st.integers(1, 30), st.sampled_from([7, 32, 512]))
def test_recall_equals_a_full_sort(seed, count, classes, block):
    points, labels = blobs(seed, count, classes, spread=2)
    unit = F.normalize(points.double())
    neighbours = torch.cdist(unit, unit).fill_diagonal_(torch.inf).argsort(1)[:, :-1]
    classmates = labels[neighbours] == labels[:, None]
    expected = classmates.long().argmax(1).where(classmates.any(1), -1)
    assert torch.equal(neighbour_ranks(unit, labels, block), expected)
    scores = score(points, points, labels % 16, 1.0)
    for k in (1, 2, 4, 8):
        hits = (labels[neighbours[:, :k]] % 16 == labels[:, None] % 16).any(1).double().mean()
        assert scores[f"recall@{k}"] == pytest.approx(hits)


def test_small_blocks_change_no_score(monkeypatch):
    points, labels = blobs(0)
    whole = score(points, points[:, :6], labels, 2.0)
    monkeypatch.setattr(scoring, "BLOCK_CELLS", 100)
    monkeypatch.setattr("losslab.metrics.classification.BLOCK", 4)
    assert score(points, points[:, :6], labels, 2.0) == whole


def test_separated_classes_score_one_and_random_embeddings_chance():
    labels = torch.arange(2000) % 10
    logits = F.one_hot(labels).float()
    perfect = score(logits, logits, labels, 1.0)
    assert [perfect[key] for key in ("f1", "nmi", "pair_f1", "recall@1")] == pytest.approx([1] * 4)
    noise = score(torch.randn(2000, 32, generator=torch.Generator().manual_seed(0)), logits, labels, 1.0)
    assert noise["recall@1"] == pytest.approx(0.1, abs=0.025)
    assert noise["nmi"] < 0.03


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_collapsed_embeddings_do_not_score_well(value):
    labels = torch.arange(200) % 4
    scores = score(torch.full((200, 4), value), torch.zeros(200, 4), labels, 1.0)
    assert (scores["recall@8"], scores["nmi"]) == (0, 0)


def test_undefined_scores_are_none():
    scores = score(torch.ones(1, 4), torch.tensor([[2.0, 0.0]]), torch.tensor([0]), 1.0)
    assert (scores["accuracy"], scores["kappa"], scores["nmi"], scores["recall@1"]) == (1, None, None, None)


@pytest.mark.parametrize("classes", [3, 10, 60])
def test_kmeans_is_seeded_and_as_good_as_scikit_learns(classes):
    ratios = []
    for seed in range(3):
        unit = F.normalize(blobs(seed, 1500, classes)[0])
        clusters = kmeans(unit, classes)
        assert torch.equal(clusters, kmeans(unit, classes))
        cost = sum(
            (unit[clusters == c] - unit[clusters == c].mean(0)).square().sum() for c in clusters.unique()
        )
        ratios.append(cost / KMeans(classes, random_state=seed).fit(unit).inertia_)
    assert np.mean(ratios) < 1.01


def test_the_temperature_undoes_a_known_sharpening():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 5, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.03)


@pytest.mark.filterwarnings("error")
def test_logits_that_overflow_get_a_temperature_without_a_warning():
    logits = 1e37 * torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
    assert 0.05 <= fit_temperature(logits, torch.arange(200) % 5) <= 20


def test_autocast_changes_no_score():
    points, labels = blobs(0)
    with torch.autocast("cpu", torch.bfloat16):
        inside = score(points, points[:, :6], labels, 1.0)
    assert inside == score(points, points[:, :6], labels, 1.0)
