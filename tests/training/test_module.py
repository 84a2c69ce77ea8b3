import copy

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from losslab.config.compose import choices
from losslab.inference import Predictor
from losslab.scoreboard import METRICS
from losslab.training.capture import undone
from losslab.training.engine import fit
from losslab.training.evaluation import embed_split
from losslab.trials.assemble import assemble
from losslab.trials.build import build_data
from tests.running import assert_same_trial, config, rows, train

CPU = torch.device("cpu")
PLAIN = ("model.backbone.batchnorm=false", "model.backbone.dropout=0")


def module_of(*overrides, precision="fp32"):
    return assemble(config("unused", *overrides), CPU, precision)


@pytest.mark.parametrize("loss", choices("loss"))
def test_every_loss_learns_and_gets_every_metric(loss, tmp_path):
    rate = 0.002 if loss == "l_softmax" else 0.01  # faster, it shrinks this small net's embeddings to zero
    result = train(tmp_path, f"loss={loss}", f"optimizer.lr={rate}", "trainer.precision=bf16").result
    assert all(result[split][key] is not None for split in ("val", "test") for key in METRICS)
    assert result["test"]["accuracy"] > 0.25


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_the_step_equals_a_plain_loop_with_clipping_and_accumulation(optimizer):
    settings = ("trainer.gradient_clip_val=0.5", "trainer.accumulate_grad_batches=2", "trainer.max_epochs=1")
    module = module_of("loss=ce", f"optimizer={optimizer}", *PLAIN, *settings)
    model, data = copy.deepcopy(module.model), module.data
    plain = module.recipe.optimizer(model.parameters())
    peak = plain.defaults["lr"]
    for step, batch in enumerate(data.train_dataloader()):
        images, labels = zip(*(data.prepare(micro) for micro in zip(*batch, strict=True)), strict=True)
        plain.param_groups[0]["lr"] = peak * module.recipe.schedule(step, data.steps_per_epoch, 1)
        plain.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.cat(images))[1], torch.cat(labels)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        plain.step()
    fit(module, 1, [], gpus=(), devices=1)
    torch.testing.assert_close(module.model.state_dict(), model.state_dict(), atol=2e-5, rtol=1e-3)


def test_two_losses_at_one_seed_start_alike_and_see_the_same_batches():
    one, other, reseeded = module_of("loss=ce"), module_of("loss=proxy_nca"), module_of("loss=ce", "seed=1")
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), atol=0, rtol=0)
    assert not torch.equal(one.model.head.weight, reseeded.model.head.weight)
    torch.testing.assert_close(list(one.data.batches(1)), list(module_of("loss=focal").data.batches(1)))


@pytest.mark.parametrize("loss", ["proxy_nca", "margin", "center", "arcface"])
def test_a_losss_own_parameters_stay_float32_change_and_are_stored(loss, tmp_path):
    before = module_of(f"loss={loss}").objective.state_dict()
    stored = load_file(train(tmp_path, f"loss={loss}", "trainer.precision=bf16").folder / "model.safetensors")
    assert before
    for key, value in before.items():
        assert stored[f"objective.{key}"].dtype == torch.float32
        assert not torch.equal(stored[f"objective.{key}"], value)


def test_a_losss_own_parameters_get_their_own_rate_and_no_decay():
    groups = module_of("loss=margin").configure_optimizers().param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(2e-3, 0.05), (5e-4, 0)]


def test_an_embedding_loss_scores_as_a_logistic_regression_on_its_embeddings(tmp_path):
    overrides = (
        "model=resnet32",
        "loss=triplet",
        "data.fraction=0.2",
        "data.max_eval=1000",
        "trainer.max_epochs=1",
    )
    outcome = train(tmp_path, *overrides)
    model, dataset = Predictor.load(outcome.folder).model, build_data(config(tmp_path, *overrides)["data"])[0]
    seen, unseen = (
        embed_split(model, split.read, len(split)).numpy() for split in (dataset.train, dataset.test)
    )
    centre, spread = seen.mean(0), np.sqrt(seen.var(0).mean())
    theirs = LogisticRegression(max_iter=2000).fit((seen - centre) / spread, dataset.train.labels)
    expected = f1_score(dataset.test.labels, theirs.predict((unseen - centre) / spread), average="macro")
    assert outcome.result["classifier"] == "fitted"
    assert outcome.result["test"]["f1"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("overrides", ["data.batch_size=299", "data.fraction=0.002 data.batch_size=128"])
def test_any_set_size_trains_with_batchnorm_on_one_pixel(overrides, tmp_path):
    outcome = train(
        tmp_path, "model=resnet32", "model.input_size=8", "trainer.max_epochs=1", *overrides.split()
    )
    assert outcome.state == "finished"


@pytest.mark.parametrize(("part", "moved"), [("batchnorm", {"0.weight"}), ("backbone", set())])
def test_frozen_parts_stay_as_they_were(part, moved, tmp_path):
    start = {key: value.contiguous() for key, value in module_of().model.backbone.state_dict().items()}
    save_file(start, tmp_path / "start.safetensors")
    given = (f"model.weights={tmp_path}/start.safetensors", "model.input_size=28", f"model.freeze={part}")
    end = load_file(train(tmp_path, *given).folder / "model.safetensors")
    watched = ("0.weight", "1.weight", "1.running_mean")
    assert {key for key in watched if not torch.equal(end[f"backbone.{key}"], start[key])} == moved


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.SGD])
@pytest.mark.parametrize("earlier_steps", [0, 2])
def test_warm_up_steps_leave_no_trace(optimizer, earlier_steps):
    ends = []
    for warm_up in (0, 3):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
        options = {"momentum": 0.9, "nesterov": True} if optimizer is torch.optim.SGD else {}
        updater = optimizer(net.parameters(), lr=0.1, fused=True, **options)

        def steps(count, net=net, updater=updater):
            for _ in range(count):
                updater.zero_grad()
                net(torch.randn(8, 4)).sin().sum().backward()
                updater.step()

        steps(earlier_steps)
        with undone(net, updater):
            steps(warm_up)
        steps(3)
        ends.append(net.state_dict())
    torch.testing.assert_close(*ends, atol=0, rtol=0)


def test_capture_without_a_gpu_says_why_and_trains_eagerly(tmp_path, capsys):
    asked = train(tmp_path / "a", "trainer.capture=true")
    assert "not on a GPU" in capsys.readouterr().err
    assert_same_trial(asked.folder, train(tmp_path / "b").folder)


def test_a_compiled_model_is_stored_under_its_own_keys_and_agrees(tmp_path, monkeypatch):
    # The whole compiler but for its C++ back end, which alone would take a minute.
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda *args, **kwargs: real(*args, **kwargs, backend="aot_eager"))
    runs = [train(tmp_path / flag, *PLAIN, f"trainer.compile={flag}").folder for flag in ("true", "false")]
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in runs), atol=1e-4, rtol=1e-3)
    assert len(rows(runs[0] / "history.csv")) == 4
