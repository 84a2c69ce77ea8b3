from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from losslab.data.dataset import make_dataset
from losslab.data.settings import DataSettings
from losslab.data.statistics import pixel_statistics
from losslab.errors import UserError
from tests.data.samples import dataset_of, source_of, splits_of

class_sizes = st.lists(st.integers(3, 60), min_size=2, max_size=6)
seeds = st.integers(0, 1000)


@given(class_sizes, seeds)
def test_drawn_splits_are_a_stratified_partition(sizes, seed):
    dataset = dataset_of(source_of(sizes), split_seed=seed, val_fraction=0.1, test_fraction=0.2)
    assert sorted(np.concatenate([split.rows for split in splits_of(dataset)])) == list(range(sum(sizes)))
    for split, fraction in ((dataset.val, 0.1), (dataset.test, 0.2)):
        assert np.bincount(split.labels).tolist() == [max(1, round(size * fraction)) for size in sizes]


@given(seeds, st.integers(20, 200))
def test_copies_and_groups_never_span_splits(seed, groups):
    rng, source = np.random.default_rng(seed), source_of([150, 60, 10])
    digests = source.digests.copy()
    digests[rng.integers(220, size=6)] = digests[rng.integers(220, size=6)]
    source = replace(source, digests=digests, groups=rng.integers(groups, size=220))
    dataset = dataset_of(source, split_seed=seed)
    for marks in (source.digests, source.groups):
        assert sum(len(set(marks[split.rows])) for split in splits_of(dataset)) == len(set(marks))
    assert min(dataset.class_counts) >= 1
    assert len(dataset.train) > 110


def test_grouped_splits_stay_near_their_shares():
    source = replace(source_of([900, 300]), groups=np.random.default_rng(0).integers(150, size=1200))
    assert np.bincount(dataset_of(source).test.labels) == pytest.approx([135, 45], rel=0.15)


def test_tiny_classes_are_trained_on_first():
    dataset = dataset_of(source_of([20, 2, 1]))
    assert dataset.class_counts[1:] == [1, 1]
    assert dataset.notes == [
        "The validation split has no image of 'c1', 'c2'.",
        "The test split has no image of 'c2'.",
    ]


def test_kept_copies_are_reported():
    source = source_of([10, 10], [2, 2])
    source.digests[0] = source.digests[-1]
    dataset = dataset_of(source, duplicates="keep")
    assert sum(map(len, splits_of(dataset))) == 24
    assert all(words in " ".join(dataset.notes) for words in ("another class", "another split"))


@pytest.mark.parametrize(("classes", "total"), [(10, 12_406), (100, 10_847)])
def test_the_long_tail_has_the_published_size(classes, total):
    source = source_of([50_000 // classes] * classes, [10_000 // classes] * classes)
    dataset = dataset_of(source, imbalance=100, tail_val_from="test")
    assert [len(split) for split in splits_of(dataset)] == [total, 1000, 9000]
    assert dataset.class_counts == sorted(dataset.class_counts, reverse=True)
    assert dataset.class_counts[0] == 100 * dataset.class_counts[-1]
    assert not set(dataset.val.rows) & set(dataset.test.rows)


def test_the_tail_follows_the_classes_sizes():
    assert dataset_of(source_of([50, 100, 10], [1, 1, 1]), imbalance=9).class_counts == [30, 90, 9]


@pytest.mark.parametrize("condition", [{"imbalance": 10}, {"label_noise": 0.4}, {"fraction": 0.3}])
def test_conditions_touch_the_training_split_alone(condition):
    source = source_of([40, 40, 40])
    plain, harder = dataset_of(source), dataset_of(source, **condition)
    for before, after in zip(splits_of(plain)[1:], splits_of(harder)[1:], strict=True):
        assert (before.ids, before.labels.tolist()) == (after.ids, after.labels.tolist())
    assert plain.fingerprint != harder.fingerprint == dataset_of(source, **condition).fingerprint
    assert harder.fingerprint != dataset_of(source, split_seed=1, **condition).fingerprint


@given(st.floats(0, 0.9), seeds)
def test_noise_changes_exactly_its_share_and_empties_no_class(rate, seed):
    source = source_of([60, 40, 3])
    dataset = dataset_of(source, label_noise=rate, split_seed=seed)
    assert np.sum(dataset.train.labels != source.labels[dataset.train.rows]) == round(
        rate * len(dataset.train)
    )
    assert min(dataset.class_counts) >= 1


def test_smaller_fractions_are_subsets():
    source = source_of([100, 200], [1, 1])
    tenth, half = (dataset_of(source, fraction=fraction) for fraction in (0.1, 0.5))
    assert (tenth.class_counts, half.class_counts) == ([9, 18], [45, 90])
    assert set(tenth.train.ids) < set(half.train.ids)


@given(class_sizes, st.integers(6, 100))
def test_max_eval_is_exact_and_stratified(sizes, cap):
    counts = np.bincount(dataset_of(source_of(sizes, sizes), max_eval=cap).test.labels, minlength=len(sizes))
    assert counts.sum() == min(cap, sum(sizes))
    assert counts.min() >= 1
    assert counts == pytest.approx(np.array(sizes) * counts.sum() / sum(sizes), abs=len(sizes))


def test_max_eval_must_hold_every_class():
    with pytest.raises(UserError, match=r"data.max_eval=2 must be at least the number of classes, 3"):
        dataset_of(source_of([30, 30, 30]), max_eval=2)


def test_statistics_come_from_training_images():
    source = source_of([30, 30], [30, 30], channels=3)
    source.pixels[:60] //= np.array([1, 2, 4], np.uint8)
    dataset = make_dataset(source, DataSettings(name="test"))
    pixels = dataset.train.read(slice(None)).reshape(-1, 3) / 255
    mean, std = pixel_statistics(dataset.train)
    assert mean == pytest.approx(pixels.mean(axis=0), abs=1e-5)
    assert std == pytest.approx(pixels.std(axis=0), abs=1e-5)


@given(st.lists(st.integers(12, 60), min_size=2, max_size=5), seeds, st.integers(2, 5), st.booleans())
def test_folds_test_every_image_once_evenly_and_keep_groups_whole(sizes, seed, folds, grouped):
    source = source_of(sizes)
    source = replace(source, groups=np.random.default_rng(seed).permutation(sum(sizes)) // (1 + grouped))
    datasets = [dataset_of(source, split_seed=seed, folds=folds, fold=fold) for fold in range(folds)]
    assert sorted(np.concatenate([each.test.rows for each in datasets])) == list(range(sum(sizes)))
    for each in datasets:
        assert sum(len(set(source.groups[split.rows])) for split in splits_of(each)) == len(
            set(source.groups)
        )
        counts = np.bincount(each.test.labels, minlength=len(sizes))
        assert counts == pytest.approx(np.array(sizes) / folds, abs=1 + 2 * grouped)


def test_a_class_of_one_group_is_always_trained_on():
    dataset = dataset_of(source_of([20, 20, 1]), folds=2, fold=0)
    assert (dataset.class_counts[2], "in no fold" in dataset.notes[0]) == (1, True)
