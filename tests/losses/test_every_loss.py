"""What holds for all of our losses."""

import copy
import math
import subprocess
import sys

import pytest
import torch

from losslab import losses

SIZE = 6  # both the number of classes and the embedding size, so that one input suits every loss
COUNTS = [60, 50, 40, 30, 20, 10]
NEEDS = {
    "CenterLoss": {"num_classes": SIZE, "embedding_size": SIZE},
    "ProxyNCALoss": {"num_classes": SIZE, "embedding_size": SIZE},
    "LSoftmaxLoss": {"num_classes": SIZE, "embedding_size": SIZE},
    "MarginLoss": {"num_classes": SIZE},
    **{name: {"class_counts": COUNTS} for name in ("ClassBalancedLoss", "LDAMLoss", "LogitAdjustedLoss")},
}
VARIANTS = [(name, {}) for name in losses.__all__]
VARIANTS += [("TripletLoss", {"mining": kind}) for kind in ("random", "hard", "distance", "all")]


def make(name, settings):
    return getattr(losses, name)(**NEEDS.get(name, {}) | settings)


@pytest.fixture(params=VARIANTS, ids=lambda variant: "-".join([variant[0], *variant[1].values()]))
def loss(request):
    torch.manual_seed(0)
    return make(*request.param)


def batch():
    return torch.randn(16, SIZE, generator=torch.Generator().manual_seed(0)), torch.arange(16) % 4


def seeded(loss, input, target):
    torch.manual_seed(1)
    return loss(input, target)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_and_half_inputs_change_nothing(loss, half):
    input, target = batch()
    input = input.to(half).requires_grad_()
    with torch.autocast("cpu", half):
        value = seeded(loss, input, target)
    value.backward()
    assert value.dtype == torch.float32
    assert value == seeded(loss, input.float(), target)
    assert input.grad.isfinite().all()
    assert all(p.dtype == torch.float32 and p.grad.any() for p in loss.parameters())


def test_float64_is_kept_and_passes_gradcheck(loss):
    input, target = batch()
    input = input.double().requires_grad_()
    assert loss(input, target).dtype == torch.float64
    assert torch.autograd.gradcheck(lambda x: seeded(loss, x, target), input, fast_mode=True)


def test_no_value_is_read_on_the_host(loss):
    """A meta tensor has no values, so `item`, `nonzero` and boolean indexing all raise."""
    input, target = (each.to("meta") for each in batch())
    loss.to("meta")(input.requires_grad_(), target).backward()
    assert input.grad.shape == input.shape


def test_a_diverged_model_shows_as_nan(loss):
    input, target = batch()
    input[3] = math.nan
    assert loss(input, target).isnan()


def test_labels_may_be_any_integer_type_and_inputs_are_left_alone(loss):
    input, target = batch()
    assert seeded(loss, input, target.to(torch.uint8)) == seeded(loss, input, target)
    torch.testing.assert_close((input, target), batch(), rtol=0, atol=0)


@pytest.mark.cuda
def test_can_be_captured_in_a_graph(loss):
    input, target = (each.cuda() for each in batch())
    loss, warm = copy.deepcopy(loss).cuda(), torch.cuda.Stream()
    input.requires_grad_()
    warm.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm):
        torch.autograd.grad(loss(input, target), input)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (gradient,) = torch.autograd.grad(loss(input, target), input)
    input.detach().neg_()
    torch.manual_seed(1)
    graph.replay()
    torch.testing.assert_close(gradient, torch.autograd.grad(seeded(loss, input, target), input)[0])


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("ModulatedCrossEntropyLoss", "beta", 0),
        ("ModulatedCrossEntropyLoss", "beta", "4"),
        ("ModulatedCrossEntropyLoss", "gamma", -1),
        ("ModulatedCrossEntropyLoss", "gamma", math.nan),
        ("FocalLoss", "alpha", [1, 2]),
        ("FocalLoss", "gamma", True),
        ("FocalStarLoss", "gamma", 0),
        ("LabelSmoothingLoss", "alpha", 1),
        ("Poly1Loss", "epsilon", -2),
        ("CrossEntropyLoss", "reduction", "avg"),
        ("CrossEntropyLoss", "ignore_index", 0.5),
        ("CrossEntropyLoss", "weight", 2),
        ("CrossEntropyLoss", "weight", [1, -1]),
        ("CrossEntropyLoss", "weight", [0, 0]),
        ("DiceLoss", "from_logits", "no"),
        ("LDAMLoss", "class_counts", []),
        ("LogitAdjustedLoss", "tau", math.inf),
        ("ClassBalancedLoss", "overlap", 1),
        ("ClassBalancedLoss", "base", losses.TripletLoss()),
        ("ClassBalancedLoss", "base", losses.FocalLoss(weight=[1, 2])),
        ("ClassBalancedLoss", "start_epoch", -1),
        ("TripletLoss", "mining", "easy"),
        ("MarginLoss", "boundary", 2),
        ("NPairLoss", "penalty", None),
        ("ProxyNCALoss", "num_classes", 1),
        ("ContrastiveLoss", "margin", 0),
    ],
)
def test_a_bad_argument_is_named_first(name, key, value):
    with pytest.raises(ValueError, match=rf"^{key}\b"):
        make(name, {key: value})


def test_imports_need_torch_alone():
    code = "import sys, torch; old = set(sys.modules); import losslab.losses; print(*{*sys.modules} - old)"
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[0] for name in added} - sys.stdlib_module_names <= {"losslab", "torch"}
