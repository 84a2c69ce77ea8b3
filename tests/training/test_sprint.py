"""sprintnet, Muon, and the callbacks that save operations."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import losslab
from losslab.config.compose import choices
from losslab.inference import Predictor
from losslab.models.sprintnet import SprintNet, Whitening, sprintnet
from losslab.training.muon import Muon
from tests.running import OWN, assert_same_trial, command, refusal, results, small, train

SPRINT = ("experiment=sprint/recipe", "model=sprintnet", "model.width=8", "model.stem=auto")


@given(st.integers(8, 64))
def test_it_takes_any_size(size):
    assert sprintnet(stem="small", width=8)(torch.rand(2, 3, size, size)).shape == (2, 32)


def test_the_stem_whitens_patches_with_both_signs():
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randn(200, 3, 9, 9, generator=generator).cumsum(2).cumsum(1)
    stem = Whitening()
    stem.fit(pixels)
    plus, minus = F.conv2d(pixels, stem.filters).transpose(0, 1).flatten(1).chunk(2)
    torch.testing.assert_close(plus @ plus.T / plus.shape[1], torch.eye(12), atol=0.01, rtol=0)
    torch.testing.assert_close(minus, -plus)


def test_muon_turns_kernels_along_the_gradients_polar_factor_and_leaves_the_rest_to_adam():
    torch.manual_seed(0)
    kernel, bias = torch.randn(8, 16, 3, 3, requires_grad=True), torch.randn(8, requires_grad=True)
    before, twin = kernel.detach().clone(), bias.detach().clone().requires_grad_()
    kernel.grad = torch.randn_like(kernel) * torch.linspace(1, 3, 8).view(8, 1, 1, 1)
    bias.grad = twin.grad = torch.randn(8)
    Muon([kernel, bias], lr=0.01, rest=0.5).step()
    torch.optim.Adam([twin], lr=0.005, betas=(0.85, 0.99)).step()
    torch.testing.assert_close(bias, twin)
    left, _, right = torch.linalg.svd(kernel.grad.flatten(1), full_matrices=False)
    moved = (before - kernel.detach()).flatten()
    assert F.cosine_similarity(moved, (left @ right).flatten(), 0) > 0.97
    assert moved.norm() / before.norm() == pytest.approx(0.01, rel=0.3)
    torch.testing.assert_close(kernel.norm(), before.norm())


@pytest.mark.parametrize("loss", choices("loss"))
def test_every_loss_learns_with_the_recipe(loss, tmp_path):
    assert train(tmp_path, *SPRINT, f"loss={loss}", "trainer.max_epochs=5").test["accuracy"] > 0.25


def test_images_grow_and_the_first_stage_stops_on_time_also_after_a_resume(tmp_path):
    steps = []

    def watch(layer, inputs):
        if isinstance(layer, SprintNet) and layer.training:
            steps.append((inputs[0].shape[-1], layer.stages[0][0].weight.requires_grad))

    overrides = (*SPRINT, "trainer.max_epochs=10", "data.batch_size=150")
    with torch.nn.modules.module.register_module_forward_pre_hook(watch):
        whole = train(tmp_path / "a", *overrides)
    assert steps == [(16, True)] * 5 + [(21, True)] * 7 + [(28, True)] * 3 + [(28, False)] * 5
    for until in (2, 9, None):
        resumed = train(tmp_path / "b", *overrides, until=until)
    assert_same_trial(whole.folder, resumed.folder)
    assert Predictor.load(whole.folder).model.architecture.input_size == 28


def test_late_freezing_holds_across_processes(tmp_path):
    overrides = (*SPRINT, "callbacks.late_freezing.after=0.01", "trainer.max_epochs=1")
    assert command(tmp_path, *overrides, "trainer.devices=2").returncode == 0
    start = losslab.parts(small(*overrides), config_dir=OWN)[0].model.state_dict()
    end = load_file(next(iter(results(tmp_path))) / "model.safetensors")
    keys = [f"backbone.stages.{stage}.0.weight" for stage in range(3)]
    assert [torch.equal(start[key], end[key]) for key in keys] == [True, False, False]


def test_alternating_flips_show_both_sides_of_each_image_in_two_epochs():
    data = losslab.parts(small(*SPRINT), config_dir=OWN)[1]
    first, second = (next(data.train_dataloader().batches(each, np.arange(50)[None]))[0] for each in (0, 1))
    assert torch.equal(first, second.flip(3))
    assert 10 < (first[:, 0].numpy() == data.dataset.train.read(slice(50))[..., 0]).all((1, 2)).sum() < 40


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.width=4", "model.width=4"),
        ("callbacks.progressive_resizing.until=[0.6,0.25]", "callbacks.progressive_resizing.until"),
        ("callbacks.late_freezing.layer=layer1", "stages.0"),
        ("optimizer.momentum=1", "optimizer.momentum"),
    ],
)
def test_mistakes_are_named(overrides, message, tmp_path):
    assert message in refusal(tmp_path, *SPRINT, overrides)


@pytest.mark.cuda
def test_each_phase_is_captured_anew(tmp_path, capsys):
    overrides = (*SPRINT, "trainer.accelerator=gpu", "trainer.deterministic=warn")
    runs = [train(tmp_path / flag, *overrides, f"trainer.capture={flag}") for flag in ("true", "false")]
    assert "not captured" not in capsys.readouterr().err
    captured, eager = ([epoch.train_loss for epoch in run.history] for run in runs)
    assert captured == pytest.approx(eager, rel=2e-2)
