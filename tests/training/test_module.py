import copy

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import losslab
from losslab.config.compose import choices
from losslab.inference import Predictor
from losslab.models.stored import read_tensors
from losslab.scoreboard import METRICS
from losslab.training.capture import undone
from tests.running import OWN, assert_same_trial, rows, small, train

PLAIN = ("model.backbone.batchnorm=false", "model.backbone.dropout=0")
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def parts(*overrides):
    return losslab.parts(small(*overrides), config_dir=OWN)


def module_of(*overrides):
    return parts(*overrides)[0]


@pytest.mark.parametrize("loss", choices("loss"))
def test_every_loss_learns_and_gets_every_metric(loss, tmp_path):
    trial = train(tmp_path, f"loss={loss}", "optimizer.lr=0.01", "trainer.precision=bf16")
    assert all(trial.score(split, key) is not None for split in ("val", "test") for key in METRICS)
    assert trial.test["accuracy"] > 0.25


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
@pytest.mark.parametrize("mixup", [0, 1])
def test_the_step_equals_a_plain_loop_with_clipping_and_accumulation(optimizer, mixup, tmp_path):
    settings = ("trainer.gradient_clip_val=0.5", "trainer.accumulate_grad_batches=2", "trainer.max_epochs=1")
    overrides = ("loss=ce", f"optimizer={optimizer}", f"data.mixup={mixup}", *PLAIN, *settings)
    module, data = parts(*overrides)
    model, batches = copy.deepcopy(module.model), list(data.train_dataloader())
    plain = module.optimization.optimizer(model.parameters())
    peak = plain.defaults["lr"]
    for step, pair in enumerate(zip(batches[::2], batches[1::2], strict=True)):
        plain.param_groups[0]["lr"] = peak * module.optimization.scheduler(step, len(batches) // 2, 1)
        plain.zero_grad()
        targets = [F.one_hot(batch[1], 10).float() for batch in pair]
        if mixup:
            targets = [
                F.one_hot(each.other_labels, 10).float().lerp(own, each.share)
                for each, own in zip(pair, targets, strict=True)
            ]
        F.cross_entropy(model(torch.cat([batch[0] for batch in pair]))[1], torch.cat(targets)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        plain.step()
    stored = Predictor.load(train(tmp_path, *overrides).folder, backbone=module.model.backbone).model
    torch.testing.assert_close(stored.state_dict(), model.state_dict(), atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("loss", ["ce", "triplet"])
def test_a_plain_trainer_takes_the_module_with_the_users_own_loaders(loss, tmp_path):
    module, data = parts(f"loss={loss}", "optimizer.lr=0.01")

    def loader(split, **options):
        images = torch.from_numpy(split.read(slice(None))).permute(0, 3, 1, 2) / 255
        return DataLoader(TensorDataset(images, torch.from_numpy(split.labels)), batch_size=50, **options)

    best = ModelCheckpoint(tmp_path, monitor="val/f1", mode="max")
    trainer = Trainer(max_epochs=4, callbacks=[best, EarlyStopping("val/nll")], **QUIET)
    trainer.fit(module, loader(data.dataset.train, shuffle=True), loader(data.dataset.val))
    assert trainer.global_step == 4 * 6
    assert torch.load(best.best_model_path, weights_only=True)["global_step"] > 0
    test = loader(data.dataset.test)
    (scores,) = trainer.test(module, test, ckpt_path="best", verbose=False)
    predicted = torch.cat(trainer.predict(module, test)).argmax(1)
    assert (
        0.3
        < scores["test/f1"]
        == pytest.approx(f1_score(data.dataset.test.labels, predicted, average="macro"))
    )


def test_a_plain_trainer_with_both_parts_trains_as_the_command_does(tmp_path):
    trainer = Trainer(max_epochs=4, enable_checkpointing=False, **QUIET)
    trainer.fit(*parts())
    last = train(tmp_path).history[-1]
    logged = [trainer.callback_metrics[key].item() for key in ("train/loss", "val/nll")]
    assert logged == pytest.approx([last.train_loss, last.val["nll"]])


def test_l_softmax_does_not_shrink_its_embeddings_at_its_own_defaults(tmp_path):
    trial = train(
        tmp_path, "loss=l_softmax", "optimizer.lr=0.02", "data.fraction=0.2", "trainer.max_epochs=6"
    )
    assert trial.history[-1].train_loss < 0.6 * np.log(10)


def test_two_losses_at_one_seed_start_alike_and_see_the_same_batches():
    one, other, reseeded = module_of("loss=ce"), module_of("loss=proxy_nca"), module_of("loss=ce", "seed=1")
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), atol=0, rtol=0)
    assert not torch.equal(one.model.head.weight, reseeded.model.head.weight)
    torch.testing.assert_close(
        *(list(parts(each)[1].train_dataloader()) for each in ("loss=ce", "loss=focal"))
    )


@pytest.mark.parametrize("loss", ["proxy_nca", "margin", "center", "arcface"])
def test_a_losss_own_parameters_stay_float32_change_and_are_stored(loss, tmp_path):
    before = module_of(f"loss={loss}").objective.state_dict()
    stored = load_file(train(tmp_path, f"loss={loss}", "trainer.precision=bf16").folder / "model.safetensors")
    assert before
    for key, value in before.items():
        assert stored[f"objective.{key}"].dtype == torch.float32
        assert not torch.equal(stored[f"objective.{key}"], value)


def test_a_losss_own_parameters_get_their_own_rate_and_no_decay():
    module = module_of("loss=margin")
    groups = module.optimization.optimizer(module.parameter_groups()).param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(2e-3, 0.05), (5e-4, 0)]


def test_an_embedding_loss_scores_as_a_logistic_regression_on_its_embeddings(tmp_path):
    overrides = (
        "model=resnet32",
        "loss=triplet",
        "data.fraction=0.4",
        "data.max_eval=1000",
        "trainer.max_epochs=1",
    )
    trial = train(tmp_path, *overrides)
    predictor, dataset = Predictor.load(trial.folder), parts(*overrides)[1].dataset
    seen, unseen = (
        predictor.embed(split.read(slice(None))).numpy() for split in (dataset.train, dataset.test)
    )
    centre, spread = seen.mean(0), np.sqrt(seen.var(0).mean())
    theirs = LogisticRegression(max_iter=2000).fit((seen - centre) / spread, dataset.train.labels)
    expected = f1_score(dataset.test.labels, theirs.predict((unseen - centre) / spread), average="macro")
    assert trial.classifier == "fitted"
    assert trial.history[0].val["f1"] == pytest.approx(trial.val["f1"], abs=0.005)
    assert trial.test["f1"] == pytest.approx(expected, abs=0.02)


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
    end, _ = read_tensors(train(tmp_path, *given).folder / "model.safetensors")
    watched = ("0.weight", "1.weight", "1.running_mean")
    assert {key for key in watched if not torch.equal(end[f"backbone.{key}"], start[key])} == moved


def test_warm_up_passes_leave_no_trace():
    net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    before = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    with undone(net):
        net(torch.randn(8, 4))
    torch.testing.assert_close((net.state_dict(), torch.get_rng_state()), before, atol=0, rtol=0)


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
