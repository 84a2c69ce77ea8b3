"""These must pass on a real card before trainer.capture becomes the default."""

import pytest
import torch
from safetensors.torch import load_file

from losslab.config.compose import choices, compose_config, flatten
from tests.running import command, results, rows, train

pytestmark = pytest.mark.cuda

GPU = ("trainer.accelerator=gpu", "model.backbone.dropout=0")
OURS = [
    name for name in choices("loss") if "pytorch_metric" not in str(flatten(compose_config([f"loss={name}"])))
]


@pytest.fixture(autouse=True)
def repeatable_kernels(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def assert_agree(one, other):
    weights = (load_file(run.folder / "model.safetensors") for run in (one, other))
    torch.testing.assert_close(*weights, atol=2e-3, rtol=1e-2)
    losses = [[float(row["train_loss"]) for row in rows(run.folder / "history.csv")] for run in (one, other)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
@pytest.mark.parametrize("extra", ["", "trainer.gradient_clip_val=0.5 trainer.accumulate_grad_batches=2"])
def test_captured_and_eager_training_agree_while_the_rate_changes(optimizer, extra, tmp_path, capsys):
    overrides = (*GPU, f"optimizer={optimizer}", "scheduler=one_cycle", *extra.split())
    assert_agree(
        *(train(tmp_path / flag, *overrides, f"trainer.capture={flag}") for flag in ("true", "false"))
    )
    assert "not captured" not in capsys.readouterr().err


def test_a_captured_run_resumes(tmp_path):
    overrides = (*GPU, "trainer.capture=true", "loss=class_balanced_deferred")
    train(tmp_path / "a", *overrides, until=2)
    assert_agree(train(tmp_path / "a", *overrides), train(tmp_path / "b", *overrides))


@pytest.mark.parametrize("loss", OURS)
def test_our_losses_are_captured(loss, tmp_path, capsys):
    outcome = train(tmp_path, *GPU, "trainer.capture=true", "trainer.precision=auto", f"loss={loss}")
    assert outcome.state == "finished"
    assert "not captured" not in capsys.readouterr().err


def test_a_loss_that_waits_for_the_device_runs_eagerly(tmp_path, capsys):
    runs = [
        train(tmp_path / flag, *GPU, "loss=supcon", f"trainer.capture={flag}") for flag in ("true", "false")
    ]
    assert capsys.readouterr().err.count("not captured") == 1
    assert runs[0].history[0]["train_loss"] == pytest.approx(runs[1].history[0]["train_loss"], rel=1e-2)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_synchronised_batchnorm_makes_two_gpus_train_as_one(tmp_path):
    assert command(tmp_path, *GPU, "optimizer=sgd", "trainer.devices=1,2", "-m").returncode == 0
    losses = [float(rows(folder / "history.csv")[0]["train_loss"]) for folder in results(tmp_path)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)
