import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from losslab.losses import DiceLoss


def dice(p, y, smooth):
    return 1 - (2 * (p * y).sum() + smooth) / (p.sum() + y.sum() + smooth)


def test_worked_binary_value():
    p, y = torch.tensor([0.9, 0.8, 0.1, 0.3, 0.7]), torch.tensor([1, 1, 0, 0, 1])
    for value in (
        DiceLoss(from_logits=False)(p, y),
        DiceLoss()(p.logit(), y),
        DiceLoss()(p.logit()[:, None], y),
    ):
        assert value.item() == pytest.approx(0.172414, abs=1e-6)


@given(
    seed=st.integers(0, 999),
    extra=st.sampled_from([(), (3,), (2, 2)]),
    over_batch=st.booleans(),
    classes=st.sampled_from(["present", "all"]),
)
def test_multiclass_matches_a_loop(seed, extra, over_batch, classes):
    torch.manual_seed(seed)
    logits, labels = torch.randn(4, 5, *extra, dtype=torch.float64), torch.randint(5, (4, *extra))
    labels.view(-1)[0] = 255
    weight, total, count = [1, 2, 3, 4, 5], 0, 0
    for group in [slice(None)] if over_batch or not extra else range(4):
        kept = labels[group] != 255
        for c in range(5):
            y = labels[group][kept] == c
            if classes == "all" or y.any():
                total += weight[c] * dice(logits.softmax(1)[group, c][kept], y.double(), 0.5)
                count += weight[c]
    loss = DiceLoss(0.5, over_batch=over_batch, classes=classes, weight=weight, ignore_index=255)
    torch.testing.assert_close(loss(logits, labels), total / count)


def test_every_spelling_of_masks_agrees():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 3, 4, 4), torch.randint(3, (2, 4, 4))
    masks = F.one_hot(labels, 3).movedim(-1, 1)
    value = DiceLoss()(logits, labels)
    torch.testing.assert_close(DiceLoss()(logits, masks), value)
    torch.testing.assert_close(DiceLoss(from_logits=False)(logits.softmax(1), masks.float()), value)
    expected = sum(dice(logits[i, 0].sigmoid(), masks[i, 0], 1e-6) for i in range(2)) / 2
    torch.testing.assert_close(DiceLoss()(logits[:, :1], masks[:, 0].bool()), expected)
    torch.testing.assert_close(DiceLoss(mode="binary")(logits[:, 0], masks[:, 0]), expected)


@pytest.mark.parametrize("extra", [(), (4, 4)])
def test_absent_classes_do_not_spoil_a_perfect_prediction(extra):
    torch.manual_seed(0)
    labels = torch.randint(3, (16, *extra))
    logits = 10.0 * F.one_hot(labels, 10).movedim(-1, 1)
    assert DiceLoss()(logits, labels) < 0.01
    assert DiceLoss(classes="all")(logits, labels) > 0.6


def test_empty_masks_without_smoothing():
    p = torch.zeros(2, 1, 3, 3, requires_grad=True)
    for classes in ("present", "all"):
        value = DiceLoss(0, from_logits=False, classes=classes)(p, torch.zeros(2, 3, 3))
        assert value == 0
        assert torch.autograd.grad(value, p)[0].isfinite().all()


@pytest.mark.parametrize(
    ("mode", "shape", "target", "start"),
    [
        ("auto", (2, 4, 4), (2, 4, 4), "mode"),
        ("binary", (2, 4), (2,), "target"),
        ("auto", (2, 4), (3,), "target"),
        ("multiclass", (2,), (2,), "input"),
    ],
)
def test_wrong_or_ambiguous_shapes_are_refused(mode, shape, target, start):
    with pytest.raises(ValueError, match=f"^{start} must"):
        DiceLoss(mode=mode)(torch.zeros(shape), torch.zeros(target).long())
