"""Any torch scheduler, and any torch or timm optimizer."""

import inspect

import pytest
import timm.optim
import torch
from torch.optim import lr_scheduler

import losslab
from tests.running import OWN, assert_same_trial, attempt, refusal, small, train

STEPS = 6  # in an epoch of the small trial
OPTIMIZERS = {
    f"{module.__name__}.{name}"
    for module in (torch.optim, timm.optim)
    for name, each in vars(module).items()
    if inspect.isclass(each) and issubclass(each, torch.optim.Optimizer) and each is not torch.optim.Optimizer
    if each.__module__.startswith(module.__name__)
}
# These take no plain network, and say so.
UNFIT = {
    "torch.optim.SparseAdam": "dense gradients",
    "torch.optim.Muon": "2D",
    "timm.optim.Lookahead": "Lookahead",
}


def scheduler(name, **arguments):
    given = (f"+scheduler.{key}={value}".replace(" ", "") for key, value in arguments.items())
    return ("scheduler=custom", f"scheduler._target_=torch.optim.lr_scheduler.{name}", *given)


@pytest.mark.parametrize("target", sorted(OPTIMIZERS))
def test_every_optimizer_trains_or_says_why_not(target, tmp_path):
    overrides = (
        "optimizer=custom",
        f"optimizer._target_={target}",
        "trainer.max_epochs=1",
        "trainer.max_steps=2",
    )
    if target in UNFIT:
        assert UNFIT[target] in attempt(tmp_path, *overrides).failure.message
    else:
        assert train(tmp_path, *overrides).state == "finished"


@pytest.mark.parametrize(
    ("name", "given", "implied", "steps_per_epoch"),
    [
        ("StepLR", {"step_size": 2, "gamma": 0.5}, {}, 1),
        ("CosineAnnealingLR", {}, {"T_max": 4}, 1),
        ("CosineAnnealingLR", {"interval": "step"}, {"T_max": 4 * STEPS}, STEPS),
        ("OneCycleLR", {"max_lr": 0.01}, {"total_steps": 4 * STEPS}, STEPS),
    ],
)
def test_a_torch_scheduler_sets_its_own_rates_also_after_a_resume(
    name, given, implied, steps_per_epoch, tmp_path
):
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)], lr=2e-3)
    arguments = {key: value for key, value in (given | implied).items() if key != "interval"}
    reference, rates = getattr(lr_scheduler, name)(optimizer, **arguments), []
    for _ in range(4 * steps_per_epoch):
        rates += reference.get_last_lr()
        optimizer.step()
        reference.step()
    train(tmp_path, *scheduler(name, **given), until=2)
    history = train(tmp_path, *scheduler(name, **given)).history
    assert [epoch.lr for epoch in history] == pytest.approx(rates[steps_per_epoch - 1 :: steps_per_epoch])


def test_schedulers_nest(tmp_path):
    target = "_target_:torch.optim.lr_scheduler"
    inner = f"[{{{target}.ConstantLR,factor:0.5}},{{{target}.ExponentialLR,gamma:0.1}}]"
    trial = train(tmp_path, *scheduler("SequentialLR", schedulers=inner, milestones=[2]))
    assert [epoch.lr for epoch in trial.history] == pytest.approx([1e-3, 1e-3, 2e-3, 2e-4])


def test_plateau_follows_the_validation_score_also_after_a_resume(tmp_path):
    overrides = ("scheduler=plateau", "scheduler.patience=0", "+scheduler.threshold=100")  # nothing is a gain
    train(tmp_path / "a", *overrides, until=2)
    resumed, straight = (train(tmp_path / name, *overrides) for name in "ab")
    assert [epoch.lr for epoch in straight.history] == pytest.approx([2e-3, 2e-3, 2e-4, 2e-5])
    assert_same_trial(resumed.folder, straight.folder)


@pytest.mark.parametrize(("overrides", "fused"), [((), True), (("+optimizer.fused=false",), False)])
def test_the_step_is_fused_unless_the_user_says_otherwise(overrides, fused):
    module, _ = losslab.parts(small(*overrides), config_dir=OWN)
    built = module.optimization.build(module.parameter_groups(), 1, 1, fuse=True)
    assert built["optimizer"].defaults["fused"] is fused


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (scheduler("StepLR"), "step_size"),
        (("scheduler._target_=torch.optim.lr_scheduler.StepLR",), "scheduler=custom"),
        (("scheduler=plateau", "+scheduler.mode=min"), "wrong way round"),
        (("scheduler=plateau", "scheduler.monitor=val/loss"), "val/nll"),
        (("+scheduler.interval=epoch",), "torch's schedulers"),
    ],
)
def test_a_scheduler_that_cannot_work_is_explained(overrides, words, tmp_path):
    assert words in refusal(tmp_path, *overrides)
