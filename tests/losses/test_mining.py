import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from losslab.losses import mining

semihard = partial(mining.semihard_triplets, margin=0.2)


def fan(distances, size, anchors=200):
    """Many copies of one point in class 0, then one point of class 1 at each distance from it."""
    angles = torch.tensor([0.0] * anchors + [2 * math.asin(d / 2) for d in distances])
    unit = F.pad(torch.stack([angles.cos(), angles.sin()], 1), (0, size - 2))
    return unit, (torch.arange(len(unit)) >= anchors).long()


def frequencies(miner, distances, size=4):
    torch.manual_seed(0)
    picks = torch.cat([miner(*fan(distances, size)).partners[1, :200] for _ in range(25)]) - 200
    return (picks.bincount(minlength=len(distances)) / len(picks)).tolist()


@pytest.mark.parametrize(
    "miner", [semihard, mining.random_triplets, mining.hard_triplets, mining.distance_weighted_triplets]
)
@given(labels=st.lists(st.integers(-2, 2), min_size=1, max_size=12), size=st.sampled_from([2, 3, 2048]))
def test_every_anchor_that_can_have_a_triplet_gets_one(miner, labels, size):
    torch.manual_seed(0)
    partners, valid = miner(F.normalize(torch.randn(len(labels), size)), torch.tensor(labels))
    for a, (p, n) in enumerate(partners.T.tolist()):
        assert valid[a] == (1 < labels.count(labels[a]) < len(labels))
        assert not valid[a] or (a != p and labels[a] == labels[p] != labels[n])


def test_random_partners_are_uniform():
    assert frequencies(mining.random_triplets, [0.1, 1, 1.9]) == pytest.approx([1 / 3] * 3, abs=0.03)
    labels = torch.tensor([0, 1, 0, 0, 0])
    picks = torch.stack([mining.random_triplets(torch.eye(5), labels).partners[0, 2] for _ in range(900)])
    assert (picks.bincount() / 900).tolist() == pytest.approx([1 / 3, 0, 0, 1 / 3, 1 / 3], abs=0.06)


def test_semihard_negatives_lie_in_the_band():
    angles = torch.tensor([0.5, 0.4, 0.55, 0.65, 0.75]).div(2).asin().mul(2)
    unit = torch.cat([torch.tensor([[1.0, 0]]), torch.stack([angles.cos(), angles.sin()], 1)])
    torch.manual_seed(0)
    labels = torch.tensor([0, 0, 1, 1, 1, 1])
    assert {semihard(unit, labels).partners[1, 0].item() for _ in range(50)} == {3, 4}


@pytest.mark.parametrize("miner", [semihard, mining.distance_weighted_triplets])
def test_without_a_candidate_any_negative_is_drawn(miner):
    assert frequencies(miner, [1.5, 2.0]) == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("cutoff", [1.4, None])
def test_distance_weighted_frequencies(cutoff):
    distances, size = [0.1, 0.5, 0.7, 1.3, 1.9], 4
    floored = [max(d, 0.5) for d in distances]
    weights = [u ** (2 - size) * (1 - u * u / 4) ** (-(size - 3) / 2) * (u < (cutoff or 3)) for u in floored]
    found = frequencies(partial(mining.distance_weighted_triplets, cutoff=cutoff), distances, size)
    assert found == pytest.approx([w / sum(weights) for w in weights], abs=0.02)


def test_distance_weights_do_not_overflow_in_many_dimensions():
    found = frequencies(mining.distance_weighted_triplets, [0.2, 0.4, 0.9], size=512)
    assert found == pytest.approx([0.5, 0.5, 0], abs=0.03)
