from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from losslab.data.samplers import class_balanced


@given(st.lists(st.integers(1, 40), min_size=2, max_size=30), st.integers(2, 6), st.integers(12, 70))
def test_every_anchor_has_positives_and_negatives(sizes, per_class, batch_size):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    batches = class_balanced(labels, 5, batch_size, per_class, np.random.default_rng(1))
    assert batches.shape == (5, batch_size)
    for batch in batches:
        counts = Counter(labels[batch])
        assert len(counts) == min(len(sizes), batch_size // per_class)
        assert min(counts.values()) >= per_class
        for label, count in counts.items():
            assert len(set(batch[labels[batch] == label])) == min(count, sizes[label])


def test_ten_classes_fill_a_batch_of_112_evenly():
    labels = np.arange(5000) % 10
    batches = class_balanced(labels, 40, 112, 4, np.random.default_rng(0))
    assert {count for batch in batches for count in np.bincount(labels[batch])} == {8, 12}
    assert len(np.unique(batches)) == batches.size
