"""The losses on embeddings against plain loops in float64 and against pytorch-metric-learning."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning import distances, miners, reducers
from pytorch_metric_learning import losses as pml
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from losslab import losses
from losslab.losses.mining import distance_weighted_triplets

batches = given(seed=st.integers(0, 999), labels=st.lists(st.integers(0, 3), min_size=1, max_size=8))
LABELS = [0, 1, 2, 3, 0, 1, 0, 2, 0, 3, 1, 3]


def problem(labels=LABELS, seed=0):
    torch.manual_seed(seed)
    return torch.randn(len(labels), 5, dtype=torch.float64, requires_grad=True), torch.tensor(labels)


def average(terms, x):
    return sum(terms, 0 * x.sum()) / max(len(terms), 1)


def assert_same(ours, expected, *leaves):
    """In value and in gradient."""
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v, leaves, retain_graph=True) for v in (ours, expected)))


def drawn(miner, x, target):
    """The triplets that a loss will draw next."""
    with torch.random.fork_rng(devices=[]):
        partners, valid = miner(F.normalize(x), target)
    return valid.nonzero()[:, 0], *partners[:, valid]


def squared_triplet():
    return pml.TripletMarginLoss(0.2, distance=distances.LpDistance(power=2), reducer=reducers.MeanReducer())


def hinge(u, a, p, n):
    return ((u[a] - u[p]).square().sum() - (u[a] - u[n]).square().sum() + 0.2).relu()


@batches
def test_all_triplets_match_a_loop(seed, labels):
    x, target = problem(labels, seed)
    u, triples = F.normalize(x), itertools.permutations(range(len(labels)), 3)
    terms = [hinge(u, a, p, n) for a, p, n in triples if labels[a] == labels[p] != labels[n]]
    assert_same(losses.TripletLoss(mining="all")(x, target), average(terms, x), x)


def test_all_triplets_and_hard_ones_match_the_peer():
    x, target = problem(LABELS * 4)
    assert_same(losses.TripletLoss(mining="all")(x, target), squared_triplet()(x, target), x)
    hardest = miners.BatchHardMiner()(x, target)
    assert_same(losses.TripletLoss(mining="hard")(x, target), squared_triplet()(x, target, hardest), x)


def test_all_triplets_with_tied_distances():
    x, target = torch.eye(3).repeat(4, 1), torch.tensor(LABELS)
    torch.testing.assert_close(losses.TripletLoss(mining="all")(x, target), squared_triplet()(x, target))


def test_all_triplets_take_quadratic_memory():
    sizes = []

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            sizes.extend(t.numel() for t in (result if isinstance(result, tuple) else [result]))
            return result

    x = torch.randn(256, 8, requires_grad=True)
    with Record():
        losses.TripletLoss(mining="all")(x, torch.arange(256) % 2).backward()
    assert max(sizes) == 256**2
    assert sum(sizes) < 40 * 256**2  # so no loop over anchors hides a cubic cost either


@pytest.mark.parametrize("mining", ["semihard", "random", "hard", "distance"])
def test_mined_triplets_match_a_loop_and_the_peer(mining):
    x, target = problem([*LABELS, 9])  # the last anchor has no positive
    loss = losses.TripletLoss(mining=mining)
    triplets = drawn(loss.miner, x, target)
    value = loss(x, target)
    assert_same(value, average([hinge(F.normalize(x), *each) for each in zip(*triplets, strict=True)], x), x)
    assert_same(value, squared_triplet()(x, target, triplets), x)


@batches
def test_margin_matches_a_loop(seed, labels):
    x, target = problem(labels, seed)
    loss, u, terms = losses.MarginLoss(4).double(), F.normalize(x), []
    loss.boundary.data.uniform_(0.8, 1.4)
    for a, p, n in zip(*drawn(distance_weighted_triplets, x, target), strict=True):
        b = loss.boundary[labels[a]]
        terms += [(u[a] - u[p]).norm() - b + 0.2, b - (u[a] - u[n]).norm() + 0.2]
    expected = average([term for term in terms if term > 0], x) + 0 * loss.boundary.sum()
    assert_same(loss(x, target), expected, x, loss.boundary)


def test_margin_matches_the_peer():
    x, target = problem()
    ours, peer = losses.MarginLoss(4).double(), pml.MarginLoss(learn_beta=True, num_classes=4)
    peer.beta = ours.boundary
    expected = peer(x, target, drawn(distance_weighted_triplets, x, target))
    assert_same(ours(x, target), expected, x, ours.boundary)


@pytest.mark.parametrize("num_classes", [None, 4])
@batches
def test_npair_matches_a_loop(num_classes, seed, labels):
    x, target = problem(labels, seed)
    pairs = [x[target == c][:2] for c in set(labels) if labels.count(c) > 1]
    terms = []
    for i, (a, p) in enumerate(pairs):
        others = sum(((a @ q - a @ p).exp() for j, (_, q) in enumerate(pairs) if j != i), x.new_zeros(()))
        terms.append(others.log1p() + 0.02 * (a @ a + p @ p))
    assert_same(losses.NPairLoss(num_classes=num_classes)(x, target), average(terms, x), x)


def test_npair_without_its_penalty_matches_the_peer():
    x, target = problem()
    peer = pml.NPairsLoss(distance=distances.DotProductSimilarity(normalize_embeddings=False))
    assert_same(losses.NPairLoss(penalty=0)(x, target), peer(x, target), x)


@batches
def test_proxy_nca_matches_a_loop(seed, labels):
    x, target = problem(labels, seed)
    loss, terms = losses.ProxyNCALoss(4, 5).double(), []
    for row, t in zip(x, labels, strict=True):
        z = [18 * row @ proxy / row.norm() / proxy.norm() for proxy in loss.proxies]
        terms.append(-(z[t].exp() / sum(z[j].exp() for j in range(4) if j != t)).log())
    assert_same(loss(x, target), average(terms, x), x, loss.proxies)


def test_the_peers_proxy_nca_is_the_softplus_of_ours():
    x, target = problem()
    ours, peer = losses.ProxyNCALoss(4, 5).double(), pml.ProxyNCALoss(4, 5, softmax_scale=9)
    peer.proxies = ours.proxies
    each = [F.softplus(ours(x[i : i + 1], target[i : i + 1]), threshold=50) for i in range(len(x))]
    assert_same(average(each, x), peer(x, target), x)


@pytest.mark.parametrize("scale", [18, 64, 1000])
def test_a_sample_opposite_its_proxy_still_pulls(scale):
    loss = losses.ProxyNCALoss(2, 2, scale)
    loss.proxies.data = torch.tensor([[1.0, 0], [-1, 0]])
    x = torch.tensor([[-0.96, 0.28]], requires_grad=True)
    value = loss(x, torch.tensor([0]))
    value.backward()
    assert value.item() == pytest.approx(2 * 0.96 * scale)
    assert x.grad.norm().item() == pytest.approx(2 * 0.28 * scale)


@batches
def test_contrastive_matches_a_loop(seed, labels):
    x, target = problem(labels, seed)
    u, terms = F.normalize(x), []
    for i, j in itertools.combinations(range(len(labels)), 2):
        d = (u[i] - u[j]).norm()
        terms.append((d if labels[i] == labels[j] else (1.3 - d).relu()) ** 2 / 2)
    assert_same(3 * losses.ContrastiveLoss(1.3)(x, target), 3 * average(terms, x), x)


def test_contrastive_is_half_the_mean_square_of_the_peers_hinges():
    x, target = problem()
    parts = pml.ContrastiveLoss(reducer=reducers.DoNothingReducer())(x, target)
    hinges = torch.cat([parts[key]["losses"] for key in ("pos_loss", "neg_loss")])
    assert_same(losses.ContrastiveLoss()(x, target), hinges.square().mean() / 2, x)


def test_center_matches_a_loop():
    x, target = problem()
    loss = losses.CenterLoss(4, 5).double()
    loss.centers.data.normal_()
    terms = [(row - loss.centers[t]).norm() ** 2 / 2 for row, t in zip(x, target, strict=True)]
    assert_same(loss(x, target), average(terms, x), x, loss.centers)


@pytest.mark.parametrize(
    ("shape", "target", "start"),
    [
        ((3, 4), torch.zeros(3).long(), "embeddings"),
        ((3, 5, 1), torch.zeros(3).long(), "embeddings"),
        ((3, 5), torch.zeros(3), "target"),
        ((3, 5), torch.zeros(2).long(), "target"),
    ],
)
def test_wrong_shapes_are_named(shape, target, start):
    with pytest.raises(ValueError, match=f"^{start} must"):
        losses.ProxyNCALoss(4, 5)(torch.zeros(shape), target)


@pytest.mark.parametrize("margin", [1, 2, 4])
def test_l_softmax_starts_as_cross_entropy_and_without_its_blend_ends_as_pytorch_metric_learnings(margin):
    from pytorch_metric_learning.losses import LargeMarginSoftmaxLoss

    torch.manual_seed(0)
    ours, theirs = (
        losses.LSoftmaxLoss(5, 8, margin, blend=0, max_epochs=10),
        LargeMarginSoftmaxLoss(5, 8, margin),
    )
    theirs.W.data = ours.weight.data.T
    embedding, target = torch.randn(40, 8), torch.arange(40) % 5
    ours.set_epoch(0)
    plain = torch.nn.functional.cross_entropy(embedding @ ours.weight.T, target)
    assert ours(embedding, target).item() == pytest.approx(plain.item(), rel=0.01)
    ours.set_epoch(5)
    torch.testing.assert_close(ours(embedding, target), theirs(embedding, target))
