import pytest
import torch
from torch import nn
from torch.nn import functional as F

from losslab.config.compose import choices, compose_config
from losslab.inspection.checks import run_checks
from losslab.inspection.subject import Subject, make_subjects
from losslab.training.objective import Objective, Term

SETTINGS = [f"loss={name}" for name in choices("loss")]
SETTINGS += [f"loss=triplet loss.mining={kind}" for kind in ("random", "hard", "distance", "all")]
SETTINGS += ["loss.gamma=0.5", "loss=focal loss.weight=[1,2,3]"]


@pytest.mark.parametrize("overrides", SETTINGS)
def test_every_config_passes(overrides):
    (subject,) = make_subjects([compose_config(overrides.split())])
    assert {name: outcome for name, outcome in run_checks(subject).items() if outcome.status == "FAIL"} == {}


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.gain = formula, nn.Parameter(torch.ones(()))

    def forward(self, input, target):
        return self.formula(input, target, self.gain)


def statuses(formula, reads="logits"):
    subject = Subject("mine", Objective({"mine": Term(Formula(formula), reads=reads)}), 10, 8)
    return {name: outcome.status for name, outcome in run_checks(subject).items()}


def entropy(z, t):
    return F.cross_entropy(z, t, reduction="none")


def pair_mean(x, mask):
    return (x @ x.T)[mask].mean()


@pytest.mark.parametrize(
    ("check", "reads", "formula"),
    [
        ("gradients", "logits", lambda z, t, g: (entropy(z, t).detach() * entropy(z, t)).mean()),
        ("gradients", "logits", lambda z, t, g: (entropy(z, t) * g * g.detach()).mean()),
        ("extreme inputs", "logits", lambda z, t, g: F.nll_loss(z.softmax(1).log(), t)),
        (
            "extreme inputs",
            "logits",
            lambda z, t, g: ((1 - (-entropy(z, t)).exp()) ** 0.5 * entropy(z, t)).mean(),
        ),
        ("extreme inputs", "embedding", lambda x, t, g: (x[0] - x[-1]).square().sum().sqrt()),
        (
            "batch of one",
            "logits",
            lambda z, t, g: F.cross_entropy(F.batch_norm(z, None, None, training=True), t),
        ),
        ("one class", "embedding", lambda x, t, g: pair_mean(x, t[:, None] != t)),
        ("no positive pair", "embedding", lambda x, t, g: pair_mean(x, (t[:, None] == t).triu(1))),
        ("one class", "embedding", lambda x, t, g: x.mean() if t.any() else torch.tensor(0.0)),
    ],
)
def test_a_planted_fault_is_found(check, reads, formula):
    assert statuses(formula, reads)[check] == "FAIL"


def test_a_loss_that_casts_down_or_draws_at_random_is_not_blamed():
    assert set(statuses(lambda z, t, g: F.cross_entropy(g.float() * z.float(), t)).values()) == {"ok"}
    assert set(statuses(lambda z, t, g: (entropy(z, t) * torch.rand(len(t))).mean()).values()) == {"ok"}


def test_a_loss_that_relies_on_the_trainers_cast_gets_a_note():
    assert statuses(lambda z, t, g: (z * 100).square().mean())["half precision"] == "note"
