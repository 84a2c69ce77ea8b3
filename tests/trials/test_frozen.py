"""Frozen layers that are computed once."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import losslab
from losslab import cli
from losslab.config.schema import RunSettings, check
from losslab.data.activations import View
from losslab.inference import Predictor
from losslab.trials.assemble import assemble
from tests.running import OWN, assert_same_trial, config, refusal, small, train

STILL = ("data.flip=false", "optimizer.lr=0.003")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOSSLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    trial = train(
        tmp_path_factory.mktemp("start"), "model=sprintnet", "model.width=8", "optimizer=muon", "loss=ce"
    )
    return "model=sprintnet", "model.width=8", f"model.weights={trial.folder / 'model.safetensors'}"


@pytest.fixture
def computed(monkeypatch):
    """The (view, row) pairs that have been computed."""
    pairs, compute = [], View._compute
    monkeypatch.setattr(
        View,
        "_compute",
        lambda view, rows, device: (
            pairs.extend((view.number, row) for row in rows) or compute(view, rows, device)
        ),
    )
    return pairs


@pytest.mark.parametrize("part", ["backbone", "early"])
@pytest.mark.parametrize("loss", ["ldam", "proxy_nca"])
def test_cached_training_equals_computing_at_every_step(part, loss, start, tmp_path):
    overrides = (
        *start,
        *STILL,
        f"model.freeze={part}",
        f"loss={loss}",
        "model.embedding_size=16",
        "trainer.max_epochs=2",
    )
    cached, plain = (train(tmp_path, *overrides, f"data.views={views}") for views in (4, "null"))
    tolerance = 3e-3 if part == "backbone" else 2e-2  # maps are kept in float16
    assert [each.train_loss for each in cached.history] == pytest.approx(
        [each.train_loss for each in plain.history], rel=tolerance
    )
    assert cached.test["nll"] == pytest.approx(plain.test["nll"], rel=tolerance)


@pytest.mark.parametrize("part", ["backbone", "early"])
def test_trials_share_the_work_and_one_backbone_and_are_used_as_any_other(
    part, start, tmp_path, computed, capsys
):
    overrides, study = (
        (*start, f"model.freeze={part}", "data.crop_padding=2", "model.standardise=true"),
        tmp_path / "study",
    )
    trial = train(study, *overrides)
    assert len(set(computed)) == len(computed) == 4 * 300 + 2 * 101
    train(study, *overrides, "seed=1", "loss=focal", "callbacks=ema")
    assert len(computed) == 4 * 300 + 2 * 101
    own = load_file(trial.folder / "model.safetensors")
    assert {key[:17] for key in own if key.startswith("backbone.")} == (
        {"backbone.stages.2"} if part == "early" else set()
    )
    assert len(list(study.glob("backbones/*"))) == 1

    assert cli.run(["export", str(trial.folder), "--out", str(tmp_path / "whole.safetensors")]) == 0
    for model in (trial.folder, tmp_path / "whole.safetensors"):
        assert cli.run(["eval", str(model), "--out", str(tmp_path / "scores")]) == 0
        assert json.loads((tmp_path / "scores/scores.json").read_text())["test"]["nll"] == pytest.approx(
            trial.test["nll"], abs=1e-3
        )
        shutil.rmtree(study / "backbones", ignore_errors=True)
    assert cli.run(["eval", str(trial.folder)]) == 1
    assert "its frozen backbone" in capsys.readouterr().err


def test_each_image_goes_through_its_views_in_turn(start):
    module, data = assemble(
        check(RunSettings, config("unused", *start, "model.freeze=backbone")), cached=True
    )
    data.setup("fit")
    images = torch.from_numpy(data.dataset.train.read(slice(50))).permute(0, 3, 1, 2)
    seen = [next(data.train_dataloader().batches(epoch, np.arange(50)[None]))[0] for epoch in (0, 1)]
    expected = [module.model.whole.eval().frozen_output(each) for each in (images, images.flip(3))]
    torch.testing.assert_close(sum(seen), sum(expected))
    assert 10 < torch.isclose(seen[0], expected[0], atol=1e-5).all(1).sum() < 40


@pytest.mark.parametrize("file", ["values", "done"])
def test_a_damaged_cache_and_a_resume_change_nothing(file, start, tmp_path, cache):
    overrides = (*start, "model.freeze=early")
    train(tmp_path / "a", *overrides, until=2)
    for path in cache.glob(f"activations/*/{file}"):
        os.truncate(path, path.stat().st_size // 2)
    assert_same_trial(*(train(tmp_path / name, *overrides).folder for name in "ab"))


def test_a_kill_keeps_what_was_done_and_concurrent_fills_compute_nothing_twice(start, computed, monkeypatch):
    run = check(RunSettings, config("unused", *start, "model.freeze=backbone"))
    first, *others = (assemble(run, cached=True)[1] for _ in range(3))
    with monkeypatch.context() as patch:
        write = View._write
        patch.setattr(View, "_write", lambda *given: write(*given) if len(computed) < 200 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            first.setup("fit")
    before = len(computed)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda data: data.setup("fit"), others))
    assert len(set(computed[before:])) == len(computed) - before < len(set(computed)) == 2 * 300 + 2 * 101


def test_other_weights_or_pixels_get_another_cache(start, tmp_path, cache):
    weights = Predictor.load(start[2].partition("=")[2]).model.backbone.state_dict()
    save_file({key: value.contiguous() * 2 for key, value in weights.items()}, tmp_path / "other.safetensors")
    brief = (*start, "model.freeze=backbone", "data.views=1", "trainer.max_epochs=1")
    for change in ("seed=0", "seed=1", f"model.weights={tmp_path}/other.safetensors", "model.input_size=20"):
        train(tmp_path, *brief, "model.input_size=28", change)
    assert len(list(cache.glob("activations/*"))) == 3


def test_too_little_room_is_refused_before_any_work(start, tmp_path, monkeypatch, computed):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "data.views=null" in refusal(tmp_path, *start, "model.freeze=backbone")
    assert computed == []


@pytest.mark.parametrize(
    ("model", "first_trained"),
    [
        ("model=resnet18", "layer4.0"),
        ("model=resnet32", "14."),
        ("model=googlenet", "inception5a"),
        ("model=timm model.name=test_efficientnet", "blocks.4"),
        ("model=timm model.name=test_convnext", "stages.3"),
        ("model=timm model.name=test_vit", "blocks.5"),
    ],
)
def test_early_trains_the_last_stage_of_any_model(model, first_trained):
    whole = losslab.parts(
        small(*model.split(), "model.input_size=64", "model.stem=standard"), config_dir=OWN
    )[0].model
    whole.freeze("early")
    assert next(
        name for name, weight in whole.backbone.named_parameters() if weight.requires_grad
    ).startswith(first_trained)
    images = torch.rand(2, 3, 64, 64)
    torch.testing.assert_close(whole.eval().cut.tail(whole.frozen_output(images)), whole.embed(images))


@pytest.mark.cuda
@pytest.mark.parametrize("part", ["backbone", "early"])
def test_a_captured_frozen_trial_agrees_with_the_cpus(part, start, tmp_path, monkeypatch, capsys):
    on_gpu = train(
        tmp_path / "gpu",
        *start,
        *STILL,
        f"model.freeze={part}",
        "trainer.accelerator=gpu",
        "trainer.capture=true",
    )
    assert "not captured" not in capsys.readouterr().err
    monkeypatch.setenv("LOSSLAB_CACHE", str(tmp_path / "other"))
    assert on_gpu.test["nll"] == pytest.approx(
        train(tmp_path, *start, *STILL, f"model.freeze={part}").test["nll"], rel=2e-2
    )
