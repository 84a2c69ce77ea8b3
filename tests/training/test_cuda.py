"""Training on a GPU: capture, precision, resuming and memory."""

import gc

import pytest
import torch
from pytorch_lightning.plugins.precision import MixedPrecision
from safetensors.torch import load_file

from losslab import cli
from losslab.config.compose import choices, compose_config, flatten
from losslab.training import capture
from losslab.training.capture import CapturedPasses
from losslab.trials import checkpoint
from tests.running import command, refusal, results, rows, train

pytestmark = pytest.mark.cuda
# A bias before BatchNorm gets rounding noise for a gradient, which Adam would blow up.
GPU = ("trainer.accelerator=gpu", "model.backbone.dropout=0", "model.backbone.bias=false")
GPU += ("trainer.deterministic=warn",)
OURS = [
    name for name in choices("loss") if "pytorch_metric" not in str(flatten(compose_config([f"loss={name}"])))
]


def assert_agree(one, other):
    weights = (load_file(run.folder / "model.safetensors") for run in (one, other))
    torch.testing.assert_close(*weights, atol=2e-4, rtol=1e-3)
    losses = [[float(row["train_loss"]) for row in rows(run.folder / "history.csv")] for run in (one, other)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
@pytest.mark.parametrize(
    "extra",
    ["", "trainer.gradient_clip_val=0.5 trainer.accumulate_grad_batches=2", "data.mixup=1 callbacks=ema"],
)
def test_captured_and_eager_training_agree_while_the_rate_changes(optimizer, extra, tmp_path, capsys):
    overrides = (*GPU, f"optimizer={optimizer}", "scheduler=one_cycle", *extra.split())
    assert_agree(
        *(train(tmp_path / flag, *overrides, f"trainer.capture={flag}") for flag in ("true", "false"))
    )
    assert "not captured" not in capsys.readouterr().err


@pytest.mark.parametrize("more", ["trainer.capture=true", "trainer.capture=false", "trainer.precision=fp16"])
def test_a_run_resumes(more, tmp_path):
    overrides = (*GPU, more, "loss=class_balanced_deferred", "data.imbalance=4")
    train(tmp_path / "a", *overrides, until=2)
    assert_agree(train(tmp_path / "a", *overrides), train(tmp_path / "b", *overrides))


def test_the_thread_that_writes_checkpoints_never_waits_for_the_card(tmp_path, monkeypatch):
    """Beside a capture, that would be an error."""
    saved = []
    monkeypatch.setattr(checkpoint, "_save", lambda content, path: saved.append(content))
    train(tmp_path, *GPU, until=1)
    assert {each.device.type for each in saved[0]["state_dict"].values()} == {"cpu"}


@pytest.mark.parametrize(
    "more", ["loss=ce", "loss=triplet", "trainer.gradient_clip_val=1", "trainer.capture=true"]
)
def test_a_t4_trains_in_fp16_with_loss_scaling(more, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (7, 5))
    overrides = (*GPU, "trainer.precision=auto", "optimizer.lr=0.01", more)
    saved = torch.load(train(tmp_path, *overrides, until=2).folder / "last.ckpt", weights_only=True)
    assert saved[MixedPrecision.__qualname__]["scale"] > 1
    trial = train(tmp_path, *overrides)
    assert trial.identity["precision"] == "fp16"
    assert trial.test["accuracy"] > 0.4
    assert "Use auto or fp16" in refusal(tmp_path, *GPU, "trainer.precision=bf16")


@pytest.mark.parametrize(("precision", "allowed"), [("fp32", False), ("fp16", True)])
def test_fp32_is_not_tf32(precision, allowed, tmp_path):
    seen = set()

    def watch(layer, inputs):
        if layer.training and isinstance(layer, torch.nn.Conv2d):
            seen.add(torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)

    with torch.nn.modules.module.register_module_forward_pre_hook(watch):
        train(tmp_path, *GPU, f"trainer.precision={precision}", "trainer.max_epochs=1")
    assert seen == {allowed}


@pytest.mark.parametrize("flag", ["true", "false"])
def test_a_workers_finished_trial_leaves_only_the_images_on_the_card(flag, tmp_path):
    def on_card():
        return {
            id(each): each
            for each in gc.get_objects()
            if issubclass(type(each), torch.Tensor) and each.is_cuda
        }

    gc.collect()
    before = on_card()
    gc.disable()  # as a new worker has it
    try:
        train(tmp_path, *GPU, f"trainer.capture={flag}", "callbacks=ema")
        gc.collect()
    finally:
        gc.enable()
        gc.unfreeze()
    assert {each.dtype for key, each in on_card().items() if key not in before} <= {torch.uint8}


def test_a_stored_model_scores_the_same_on_the_card_and_off_it(tmp_path):
    trial = train(
        tmp_path, "trainer.accelerator=gpu", "model=resnet32", "trainer.max_epochs=1", "loss=triplet"
    )
    for device in ("cuda", "cpu"):
        assert cli.run(["eval", str(trial.folder), "--device", device, "--out", str(tmp_path / device)]) == 0
        then, now = (
            [float(row["confidence"]) for row in rows(each / "predictions.csv")]
            for each in (trial.folder, tmp_path / device)
        )
        assert now == pytest.approx(then, abs=2e-3)


@pytest.mark.parametrize("loss", OURS)
def test_our_losses_are_captured(loss, tmp_path, capsys):
    outcome = train(tmp_path, *GPU, "trainer.capture=true", "trainer.precision=auto", f"loss={loss}")
    assert outcome.state == "finished"
    assert "not captured" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "replayed"), [("model=resnet32", True), ("model=resnet32 loss=supcon", False), ("", False)]
)
def test_by_default_only_built_in_parts_are_captured(overrides, replayed, tmp_path, monkeypatch, capsys):
    replays, real = [], CapturedPasses.replay
    monkeypatch.setattr(CapturedPasses, "replay", lambda *args: replays.append(1) or real(*args))
    train(tmp_path, "trainer.accelerator=gpu", "trainer.max_epochs=1", *overrides.split())
    assert bool(replays) == replayed
    assert "not captured" not in capsys.readouterr().err


def test_by_default_a_large_step_trains_as_an_eager_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(capture, "LIGHT_SHARE", -1)
    overrides = ("trainer.accelerator=gpu", "trainer.deterministic=warn", "model=resnet32", "optimizer=sgd")
    overrides += ("trainer.max_epochs=1",)
    assert_agree(
        *(train(tmp_path / flag, *overrides, f"trainer.capture={flag}") for flag in ("auto", "false"))
    )
    assert capsys.readouterr().err.count("it is large") == 1


def test_a_loss_that_waits_for_the_device_runs_eagerly(tmp_path, capsys):
    runs = [
        train(tmp_path / flag, *GPU, "loss=supcon", f"trainer.capture={flag}") for flag in ("true", "false")
    ]
    assert capsys.readouterr().err.count("not captured") == 1
    assert runs[0].history[0].train_loss == pytest.approx(runs[1].history[0].train_loss, rel=1e-2)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_synchronised_batchnorm_makes_two_gpus_train_as_one(tmp_path):
    assert command(tmp_path, *GPU, "optimizer=sgd", "trainer.devices=1,2", "-m").returncode == 0
    losses = [float(rows(folder / "history.csv")[0]["train_loss"]) for folder in results(tmp_path)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)
