from functools import partial

import pytest
import torch
from torch.nn import functional as F

from losslab import losses

COUNTS = [5000, 300, 20, 3]
RAW = torch.tensor([(1 - 0.9999) / (1 - 0.9999**n) for n in COUNTS])
WEIGHTS = 4 * RAW / RAW.sum()
LOGITS, TARGET = torch.randn(12, 4, generator=torch.Generator().manual_seed(0)), torch.arange(12) % 4


@pytest.mark.parametrize("kind", [losses.FocalLoss, losses.DiceLoss, torch.nn.CrossEntropyLoss])
def test_any_base_gets_the_weights(kind):
    value = losses.ClassBalancedLoss(COUNTS, kind(reduction="sum"))(LOGITS, TARGET)
    torch.testing.assert_close(value, kind(weight=WEIGHTS, reduction="sum")(LOGITS, TARGET))


def test_a_base_can_be_made_from_the_counts_and_keeps_its_own_weights():
    own = torch.tensor([1.0, 2, 3, 4])
    value = losses.ClassBalancedLoss(COUNTS, partial(losses.LDAMLoss, weight=own))(LOGITS, TARGET)
    torch.testing.assert_close(value, losses.LDAMLoss(COUNTS, weight=own * WEIGHTS)(LOGITS, TARGET))


@pytest.mark.parametrize("start", [{"start_epoch": 29}, {"start_fraction": 0.29, "max_epochs": 100}])
def test_deferred_weights_switch_in_place(start):
    loss = losses.ClassBalancedLoss(COUNTS, **start)
    address = loss.base.weight.data_ptr()
    for epoch, weight in ((28, None), (29, WEIGHTS), (0, None)):
        loss.set_epoch(epoch)
        torch.testing.assert_close(loss(LOGITS, TARGET), F.cross_entropy(LOGITS, TARGET, weight))
        assert loss.base.weight.data_ptr() == address


@pytest.mark.parametrize("kind", [losses.ClassBalancedLoss, losses.LDAMLoss, losses.LogitAdjustedLoss])
def test_an_empty_class_counts_as_the_rarest(kind):
    torch.testing.assert_close(kind([90, 5, 0, 20])(LOGITS, TARGET), kind([90, 5, 5, 20])(LOGITS, TARGET))
