import math

import pytest
import torch
from torch.nn import functional as F

from losslab import losses
from losslab.config.compose import compose_config
from losslab.errors import UserError
from losslab.trials.objective import build_objective

COUNTS = [90, 20, 5]
EMBEDDING, LOGITS = torch.randn(2, 12, 3, generator=torch.Generator().manual_seed(0))
TARGET = torch.arange(12) % 3


def objective(*overrides):
    node = compose_config(list(overrides))["loss"]
    return build_objective(node, num_classes=3, embedding_size=3, class_counts=COUNTS, max_epochs=10)


def test_deepid2_and_center_are_sums_with_cross_entropy():
    entropy = F.cross_entropy(LOGITS, TARGET)
    deepid2 = objective("loss=deepid2", "loss.terms.contrastive.coefficient=2")
    expected = entropy + 2 * losses.ContrastiveLoss()(EMBEDDING, TARGET)
    torch.testing.assert_close(deepid2(EMBEDDING, LOGITS, TARGET), expected)
    expected = entropy + 0.003 * EMBEDDING.square().sum(1).mean() / 2
    torch.testing.assert_close(objective("loss=center")(EMBEDDING, LOGITS, TARGET), expected)


@pytest.mark.parametrize(
    ("overrides", "base"),
    [
        (
            ["loss=class_balanced_deferred", "loss@loss.base=focal", "loss.base.gamma=1"],
            lambda: losses.FocalLoss(1),
        ),
        (["loss=ldam_drw"], lambda: losses.LDAMLoss(COUNTS)),
    ],
)
def test_deferred_configs_switch_after_four_fifths(overrides, base):
    built = objective(*overrides)
    for epoch, expected in ((7, base()), (8, losses.ClassBalancedLoss(COUNTS, base()))):
        built.set_epoch(epoch)
        torch.testing.assert_close(built(EMBEDDING, LOGITS, TARGET), expected(LOGITS, TARGET))


@pytest.mark.parametrize(
    ("name", "lowered"),
    [
        ("arcface", lambda cosine: (cosine.acos() + math.radians(28.6)).cos()),
        ("cosface", lambda cosine: cosine - 0.35),
    ],
)
def test_the_librarys_margins_mean_what_the_manual_says(name, lowered):
    built, embedding = objective(f"loss={name}"), EMBEDDING.abs()
    (class_vectors,) = built.parameters()
    class_vectors.data = torch.eye(3)
    cosine = F.normalize(embedding)
    expected = F.cross_entropy(64 * torch.where(F.one_hot(TARGET) == 1, lowered(cosine), cosine), TARGET)
    torch.testing.assert_close(built(embedding, LOGITS, TARGET), expected)


def test_ldam_and_its_classifier_share_one_scale():
    assert objective("loss=ldam", "loss.scale=10").cosine_scale == 10
    assert objective("loss=ldam_drw", "loss.base.scale=10").cosine_scale == 10


def test_a_switch_that_never_comes_is_refused():
    with pytest.raises(UserError, match=r"loss\.start_epoch must be below the number of epochs, 10"):
        objective("loss=class_balanced", "loss.start_epoch=160")
