from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, f1_score, precision_recall_fscore_support

from losslab.records.images import Bins, Details, PerClass
from losslab.report.classes import ClassResults, bands, confusions, head_middle_tail
from losslab.report.figures.confusion import matrices
from losslab.report.figures.reliability import pooled

TRUE = np.repeat(np.arange(6), [9, 8, 7, 6, 5, 4])
GUESSES = np.random.default_rng(0).integers(0, 6, (3, TRUE.size))


@pytest.fixture
def results():
    seeds = []
    for guess in GUESSES:
        scores = precision_recall_fscore_support(TRUE, guess, zero_division=0)
        cells = [(*cell, n) for cell, n in np.ndenumerate(confusion_matrix(TRUE, guess)) if n]
        seeds.append(Details(PerClass(*(column.tolist() for column in scores)), cells, {}))
    return ClassResults(list("abcdef"), [5, 500, 50, 400, 40, 4], {"ce": seeds})


@pytest.mark.parametrize(
    ("counts", "sizes"),
    [
        ([100, 99, 60], {}),
        ([100, 10], {"head": 1, "tail": 1}),
        ([100] * 9 + [10], {"head": 9, "tail": 1}),
        ([int(5000 * 100 ** (-c / 9)) for c in range(10)], {"head": 3, "middle": 4, "tail": 3}),
    ],
)
def test_band_sizes(counts, sizes):
    assert {band: len(members) for band, members in bands(counts).items()} == sizes


@given(st.lists(st.integers(0, 30), max_size=20))
def test_bands_hold_every_class_once_in_strict_order_of_size(others):
    counts = [*others, 3, 20]
    members = list(bands(counts).values())
    assert sorted(i for band in members for i in band) == list(range(len(counts)))
    for larger, smaller in pairwise(members):
        assert min(counts[i] for i in larger) > max(counts[i] for i in smaller)


def test_band_scores_equal_scikit_learns(results):
    header, (row,) = head_middle_tail(results).plain()
    for band, labels in {"head": [1, 3], "middle": [2, 4], "tail": [0, 5]}.items():
        expected = [f1_score(TRUE, guess, labels=labels, average="macro") for guess in GUESSES]
        assert row[header.index(f"{band} f1")] == pytest.approx(np.mean(expected))
        assert row[header.index(f"{band} f1 sd")] == pytest.approx(np.std(expected, ddof=1))


def test_confusion_equals_scikit_learns_over_all_seeds(results):
    expected = confusion_matrix(np.tile(TRUE, 3), GUESSES.ravel(), normalize="true")
    np.testing.assert_allclose(matrices(results)[1]["ce"], expected)
    for _, true, predicted, _, share in confusions(results).rows:
        assert true != predicted
        assert share == pytest.approx(expected["abcdef".index(true), "abcdef".index(predicted)])


def test_an_undefined_class_score_is_not_a_zero(results):
    for details, f1 in zip(results.details["ce"], (0.2, None, 0.4), strict=True):
        details.per_class.f1[:2] = [f1, None]
    assert results.mean("ce", "f1")[:2] == [pytest.approx(0.3), None]


def test_reliability_bins_are_pooled_by_their_counts():
    seeds = [Bins([None, 0.6], [None, 0.5], [0, 30]), Bins([0.2, 0.8], [0.0, 0.9], [10, 10]), None]
    np.testing.assert_allclose(pooled(seeds), [[0.2, 0.65], [0.0, 0.6], [0.2, 0.8]])
