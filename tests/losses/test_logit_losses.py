"""The cross-entropy family against published values, plain loops in float64, and peers."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from losslab import losses
from losslab.losses.scores import LARGE

COUNTS = [500, 60, 7, 20]
WEIGHT = torch.tensor([0.5, 2.0, 0.0, 3.0], dtype=torch.float64)


def log_p(z, t):
    return z[t] - math.log(sum(map(math.exp, z)))


def p(z, t):
    return math.exp(log_p(z, t))


def ldam(z, t):
    lowered = list(z)
    lowered[t] -= 3 * 0.5 * COUNTS[t] ** -0.25 / max(n**-0.25 for n in COUNTS)
    return -log_p(lowered, t)


def with_counts(kind, **settings):
    return lambda **shared: kind(torch.tensor(COUNTS, dtype=torch.float64), **settings, **shared)


FAMILY = {
    "ce": (losses.CrossEntropyLoss, lambda z, t: -log_p(z, t)),
    "modulated": (losses.ModulatedCrossEntropyLoss, lambda z, t: -((1 - p(z, t) ** 4) ** 5) * log_p(z, t)),
    "focal": (
        lambda **shared: losses.FocalLoss(gamma=0.5, alpha=0.25, **shared),
        lambda z, t: -0.25 * (1 - p(z, t)) ** 0.5 * log_p(z, t),
    ),
    "focal_star": (losses.FocalStarLoss, lambda z, t: math.log1p((1 / p(z, t) - 1) ** 2 / math.e) / 2),
    "smoothing": (
        losses.LabelSmoothingLoss,
        lambda z, t: -sum((0.9 if j == t else 0.1 / 3) * log_p(z, j) for j in range(4)),
    ),
    "poly1": (losses.Poly1Loss, lambda z, t: -log_p(z, t) + 2 * (1 - p(z, t))),
    "adjusted": (
        with_counts(losses.LogitAdjustedLoss, tau=0.7),
        lambda z, t: -log_p([v + 0.7 * math.log(n / sum(COUNTS)) for v, n in zip(z, COUNTS, strict=True)], t),
    ),
    "ldam": (with_counts(losses.LDAMLoss, scale=3), ldam),
}
each_loss = pytest.mark.parametrize(("make", "formula"), FAMILY.values(), ids=FAMILY)


def problem(seed=0, extra=(), batch=5, classes=4):
    torch.manual_seed(seed)
    logits = (2 * torch.randn(batch, classes, *extra, dtype=torch.float64)).requires_grad_()
    return logits, torch.randint(classes, (batch, *extra))


def rows(tensor):
    return tensor.movedim(1, -1).reshape(-1, 4).tolist()


@each_loss
@given(seed=st.integers(0, 999), extra=st.sampled_from([(), (3,), (2, 3)]), weighted=st.booleans())
def test_labels_match_a_loop(make, formula, seed, extra, weighted):
    logits, target = problem(seed, extra)
    target.view(-1)[0], target.view(-1)[1] = 255, 1
    weight = WEIGHT if weighted else None
    labels = target.flatten().tolist()
    shares = [0 if t == 255 else WEIGHT[t].item() if weighted else 1 for t in labels]
    each = [w and w * formula(z, t) for z, t, w in zip(rows(logits), labels, shares, strict=True)]
    for reduction, expected in (("none", each), ("sum", [sum(each)]), ("mean", [sum(each) / sum(shares)])):
        value = make(weight=weight, ignore_index=255, reduction=reduction)(logits, target)
        assert value.shape == (target.shape if reduction == "none" else ())
        assert value.flatten().tolist() == pytest.approx(expected, rel=1e-7, abs=1e-12)


@each_loss
@pytest.mark.parametrize("extra", [(), (2, 3)])
def test_soft_targets_give_the_expected_loss(make, formula, extra):
    logits, _ = problem(extra=extra)
    soft = torch.randn_like(logits).softmax(1)
    pairs = list(zip(rows(logits), rows(soft), strict=True))
    expected = sum(y[t] * WEIGHT[t].item() * formula(z, t) for z, y in pairs for t in range(4)) / len(pairs)
    assert make(weight=WEIGHT)(logits, soft).item() == pytest.approx(expected, rel=1e-9)


@each_loss
def test_gradients(make, formula):
    logits, labels = problem(batch=3)
    for target in (labels, torch.randn_like(logits).softmax(1)):
        assert torch.autograd.gradcheck(make(weight=WEIGHT), (logits, target))


@each_loss
@pytest.mark.parametrize("batch", [0, 3])
def test_no_samples_give_a_differentiable_zero(make, formula, batch):
    logits, target = problem(batch=batch)
    value = make()(logits, torch.full_like(target, -100))
    assert value == 0
    assert not torch.autograd.grad(value, logits)[0].any()


@pytest.mark.parametrize(
    ("p_t", "expected"),
    [
        (0.1, 2.301434),
        (0.3, 1.1559955),
        (0.5, 0.50197472),
        (0.7, 0.090376356),
        (0.9, 5.0680252e-4),
        (0.99, 9.5473221e-10),
    ],
)
def test_modulated_values_from_exact_arithmetic(p_t, expected):
    logits = torch.tensor([[p_t, 1 - p_t]], dtype=torch.float64).log()
    assert losses.ModulatedCrossEntropyLoss()(logits, torch.tensor([0])).item() == pytest.approx(
        expected, rel=1e-6
    )


@pytest.mark.parametrize(
    ("loss", "gradient"),
    [
        (losses.ModulatedCrossEntropyLoss(), [0.0824496784, -0.247349035, 0.164899357]),
        (losses.CrossEntropyLoss(), [0.1, -0.3, 0.2]),
        (losses.LabelSmoothingLoss(), [0.05, -0.2, 0.15]),
    ],
)
def test_worked_gradients(loss, gradient):
    logits = torch.tensor([[0.1, 0.7, 0.2]], dtype=torch.float64).log().requires_grad_()
    loss(logits, torch.tensor([1])).backward()
    assert logits.grad[0].tolist() == pytest.approx(gradient)


def test_label_smoothing_is_pytorchs_at_a_larger_alpha():
    logits, target = problem()
    expected = F.cross_entropy(logits, target, label_smoothing=0.1 * 4 / 3)
    torch.testing.assert_close(losses.LabelSmoothingLoss(0.1)(logits, target), expected)
    worked = losses.LabelSmoothingLoss()(torch.tensor([[0.2, 0.7, 0.1]]).log(), torch.tensor([1]))
    assert worked.item() == pytest.approx(0.516609, abs=1e-6)


def test_focal_is_kornias_times_the_number_of_classes():
    from kornia.losses import focal_loss

    logits, target = problem(extra=(2, 3))
    expected = 4 * focal_loss(logits, target, alpha=None, gamma=2.0, reduction="mean")
    torch.testing.assert_close(losses.FocalLoss()(logits, target), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("kind", [losses.FocalLoss, losses.ModulatedCrossEntropyLoss])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_without_the_factor_weights_act_as_in_pytorch(kind, reduction):
    logits, labels = problem(extra=(3,))
    labels[0, 0] = -100
    for target in (labels, torch.randn_like(logits).softmax(1)):
        expected = F.cross_entropy(logits, target, WEIGHT, reduction=reduction)
        torch.testing.assert_close(
            kind(gamma=0, weight=WEIGHT, reduction=reduction)(logits, target), expected
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("gamma", [0, 0.01, 0.5, 0.99, 1, 5, 100])
def test_finite_at_any_gap_between_logits(dtype, gamma):
    gaps = torch.tensor([0, 6, 12, 17, 20, 88, 104, 1e4])
    logits = (torch.cat([gaps, -gaps])[:, None] * torch.tensor([1, 0, -1])).to(dtype).requires_grad_()
    labels = torch.zeros(len(logits), dtype=torch.long)
    family = [losses.ModulatedCrossEntropyLoss(beta, gamma) for beta in (0.01, 1, 4, 100)]
    for loss in (*family, losses.FocalLoss(gamma), losses.FocalStarLoss(gamma=gamma or 1)):
        for target in (labels, F.one_hot(labels, 3).float()):
            value = loss(logits, target)
            assert value.dtype == torch.float32
            assert value.isfinite()
            assert torch.autograd.grad(value, logits)[0].isfinite().all()


def test_focal_star_is_exact_where_p_rounds_to_one():
    logits, loss = torch.tensor([[40.0, 0.0]]), losses.FocalStarLoss(beta=0, gamma=0.1)
    for target in (torch.tensor([0]), torch.tensor([[1.0, 0.0]])):
        assert loss(logits, target).item() == pytest.approx(10 * math.log1p(math.exp(-4)))


def test_a_class_masked_with_minus_infinity_costs_nothing():
    logits = torch.tensor([[-math.inf, 1, 2], [-math.inf, 0, 1]], requires_grad=True)
    target = torch.tensor([1, -100])
    value = losses.FocalLoss()(logits, target)
    torch.testing.assert_close(value, losses.FocalLoss()(logits[:1, 1:], torch.tensor([0])))
    assert torch.autograd.grad(value, logits)[0].isfinite().all()


@pytest.mark.parametrize("extra", [(), (4, 2)])
def test_the_path_for_large_inputs_matches_pytorch_to_second_order(extra):
    logits, target = problem(extra=extra, batch=LARGE // 64 // math.prod(extra), classes=64)
    with torch.no_grad():
        logits[:9] *= 1e4
    direction, found = torch.randn_like(logits), []
    for loss in (losses.CrossEntropyLoss(reduction="sum"), torch.nn.CrossEntropyLoss(reduction="sum")):
        value = loss(logits, target)
        (quick,) = torch.autograd.grad(value, logits, retain_graph=True)
        (first,) = torch.autograd.grad(value, logits, create_graph=True)
        functional = torch.func.grad(loss)(logits.detach(), target)
        found.append((value, quick, first, functional, torch.autograd.grad(first, logits, direction)))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_outside_the_classes_is_refused(label):
    with pytest.raises(RuntimeError, match="out of bounds"):
        losses.FocalLoss()(torch.zeros(1, 4), torch.tensor([label]))


@pytest.mark.parametrize(
    ("loss", "shape", "target", "start"),
    [
        (losses.FocalLoss(), (3, 1), torch.zeros(3).long(), "logits"),
        (losses.FocalLoss(), (3, 4), torch.zeros(3), "target"),
        (losses.FocalLoss(), (3, 4), torch.zeros(2).long(), "target"),
        (losses.FocalLoss(weight=[1, 2]), (3, 4), torch.zeros(3).long(), "weight"),
        (losses.LDAMLoss([1, 2]), (3, 4), torch.zeros(3).long(), "class_counts"),
    ],
)
def test_wrong_shapes_are_named(loss, shape, target, start):
    with pytest.raises(ValueError, match=f"^{start} must"):
        loss(torch.zeros(shape), target)
