import pytest
import torch
from torch.optim import lr_scheduler

from losslab.training.schedules import Constant, Cosine, Linear, OneCycle, Step

STEPS, EPOCHS = 200, 10
TOTAL = STEPS * EPOCHS


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Constant(0.1), lambda o: lr_scheduler.LinearLR(o, 1e-6, total_iters=TOTAL // 10)),
        (Linear(), lambda o: lr_scheduler.LinearLR(o, 1, 0, TOTAL)),
        (Cosine(), lambda o: lr_scheduler.CosineAnnealingLR(o, TOTAL)),
        (OneCycle(0.3), lambda o: lr_scheduler.OneCycleLR(o, 1.0, TOTAL, cycle_momentum=False)),
        (
            Step(milestones=[3, 7], factor=0.3),
            lambda o: lr_scheduler.MultiStepLR(o, [3 * STEPS, 7 * STEPS], 0.3),
        ),
        (Step(), lambda o: lr_scheduler.MultiStepLR(o, [TOTAL // 2, TOTAL * 3 // 4], 0.1)),
    ],
)
def test_schedules_follow_torchs_own(ours, theirs):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = theirs(optimizer)
    for step in range(TOTAL):
        assert 0 < ours(step, STEPS, EPOCHS) == pytest.approx(scheduler.get_last_lr()[0], abs=0.003)
        optimizer.step()
        scheduler.step()
