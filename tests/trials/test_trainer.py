"""Callbacks, loggers and the Trainer's arguments, as a Lightning user gives them."""

import json

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.optim.swa_utils import AveragedModel

from losslab.training.averaging import EMA
from tests.running import assert_same_trial, attempt, refusal, results, rows, train
from tests.tracking.recorded import recorded_runs

STEPS = 6  # in an epoch of the small trial
IMPATIENT = (
    "callbacks.early_stopping.patience=2",
    "callbacks.early_stopping.min_delta=9",
    "trainer.max_epochs=9",
)


def test_a_trial_that_stops_early_is_finished_and_reused(tmp_path):
    trial = train(tmp_path, "callbacks=early_stopping", *IMPATIENT)
    assert (trial.state, trial.epochs, len(trial.history)) == ("finished", 3, 3)
    assert attempt(tmp_path, "callbacks=early_stopping", *IMPATIENT).state == "reused"


def test_early_stopping_follows_the_metrics_direction(tmp_path):
    trial = train(tmp_path, "callbacks=early_stopping", "callbacks.early_stopping.patience=1", "select=nll")
    assert trial.epochs == trial.best_epoch == 4


@pytest.mark.parametrize("loss", ["ce", "triplet"])
def test_several_callbacks_resume_exactly(loss, tmp_path):
    overrides = ("callbacks=[early_stopping,ema]", f"loss={loss}", *IMPATIENT)
    train(tmp_path / "a", *overrides, until=2)
    resumed, straight = (train(tmp_path / name, *overrides) for name in "ab")
    assert resumed.epochs == 3
    assert_same_trial(resumed.folder, straight.folder)


@pytest.mark.parametrize("loss", ["ce", "triplet"])
def test_the_average_is_what_is_validated_and_stored_and_training_never_sees_it(loss, tmp_path):
    plain, averaged = (train(tmp_path, f"loss={loss}", *more) for more in ([], ["callbacks=ema"]))
    assert [each.train_loss for each in averaged.history] == [each.train_loss for each in plain.history]
    assert averaged.val["nll"] != plain.val["nll"]
    assert averaged.val["nll"] == pytest.approx(
        averaged.history[averaged.best_epoch - 1].val["nll"], rel=1e-4
    )


def test_the_average_follows_its_formula():
    layer = torch.nn.Linear(1, 1)
    average, expected = AveragedModel(layer, multi_avg_fn=EMA(0.5)._update), 0.0
    for step in range(20):
        torch.nn.init.constant_(layer.weight, step)
        average.update_parameters(layer)
        decay = min(0.5, (1 + step) / (10 + step))
        expected = decay * expected + (1 - decay) * step
    assert average.module.weight.item() == pytest.approx(expected)


def test_a_users_callback_sees_the_steps_and_the_scores(tmp_path):
    trial = train(tmp_path, "callbacks=notebook", f"callbacks.notebook.path={tmp_path}/seen")
    seen = [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]
    assert [each["step"] for each in seen] == [STEPS * epoch for epoch in (1, 2, 3, 4)]
    assert [each["val/f1"] for each in seen] == pytest.approx([each.val["f1"] for each in trial.history])
    assert [each["train/loss"] for each in seen] == [each.train_loss for each in trial.history]


def test_lightnings_own_checkpoints_are_kept_beside_the_trial(tmp_path):
    node = "{_target_:pytorch_lightning.callbacks.ModelCheckpoint,monitor:val/f1,mode:max}"
    trial = train(tmp_path, f"+callbacks.best={node}")
    (path,) = trial.folder.glob("checkpoints/*.ckpt")
    state, stored = torch.load(path, weights_only=True), load_file(trial.folder / "model.safetensors")
    assert state["global_step"] == STEPS * trial.best_epoch
    assert torch.equal(state["state_dict"]["model.head.weight"], stored["head.weight"])


def test_several_loggers_get_every_epoch_across_a_resume_and_change_nothing(tmp_path):
    loggers = ("logger=[wandb,tensorboard,csv]", "logger.project=mine")
    train(tmp_path / "a", *loggers, until=2)
    trial = train(tmp_path / "a", *loggers)
    expected = pytest.approx([epoch.val["f1"] for epoch in trial.history])
    events = EventAccumulator(str(trial.folder / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("val/f1")] == expected
    assert events.Scalars("test/f1")[0].value == pytest.approx(trial.test["f1"])
    table = [row for path in sorted(trial.folder.glob("csv/*/metrics.csv")) for row in rows(path)]
    assert [float(row["val/f1"]) for row in table if row["val/f1"]] == expected
    runs = recorded_runs(tmp_path / "a")
    assert [value for run in runs for value in run.curve("val/f1")] == expected
    assert {(run.id, run.project) for run in runs} == {(trial.run_id, "mine")}
    assert_same_trial(trial.folder, train(tmp_path / "b").folder)


def test_lightnings_own_wandb_logger_gets_a_run_for_each_trial(tmp_path):
    node = f"{{_target_:pytorch_lightning.loggers.WandbLogger,save_dir:{tmp_path}}}"
    trials = [train(tmp_path, f"+logger.theirs={node}", f"seed={seed}") for seed in (0, 1)]
    scores = [run.summary["test/f1"] for run in recorded_runs(tmp_path)]
    assert scores == pytest.approx([trial.test["f1"] for trial in trials])


@pytest.mark.parametrize(
    "more", ["loss=ce", "loss=triplet callbacks=[early_stopping,ema] logger=[csv,wandb]"]
)
def test_a_fast_dev_run_leaves_nothing(more, tmp_path):
    assert attempt(tmp_path / "out", "+trainer.fast_dev_run=true", *more.split()).state == "rehearsed"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        ("trainer.limit_train_batches=2", [2, 4, 6, 8]),
        ("trainer.limit_train_batches=0.5", [3, 6, 9, 12]),
        ("trainer.max_steps=8", [6, 8]),
        ("trainer.max_time={microseconds:1}", [1]),
        ("trainer.overfit_batches=1", [1, 2, 3, 4]),
        ("trainer.check_val_every_n_epoch=3", [6, 12, 18, 24]),
        ("trainer.deterministic=true trainer.num_sanity_val_steps=2", [6, 12, 18, 24]),
        ("trainer.precision=16-mixed trainer.devices=auto", [6, 12, 18, 24]),
    ],
)
def test_trainer_arguments_act_and_the_last_weights_are_validated(overrides, steps, tmp_path):
    trial = train(
        tmp_path, "callbacks=notebook", f"callbacks.notebook.path={tmp_path}/seen", *overrides.split()
    )
    assert [json.loads(line)["step"] for line in (tmp_path / "seen").read_text().splitlines()] == steps
    assert (trial.state, trial.epochs) == ("finished", len(steps))
    assert trial.history[-1].val["f1"] is not None
    assert not torch.are_deterministic_algorithms_enabled()


def test_limited_scoring_takes_a_sample_of_all_classes_and_says_how_many(tmp_path):
    trial = train(tmp_path, "data.max_eval=null", "trainer.limit_test_batches=1", "trainer.max_epochs=1")
    labels = [row["label"] for row in rows(trial.folder / "predictions.csv")]
    assert len(labels) == trial.samples["test"] < 2000
    assert len(set(labels)) == 10


def test_the_profiler_reports(tmp_path):
    node = f"{{_target_:pytorch_lightning.profilers.SimpleProfiler,dirpath:{tmp_path},filename:times}}"
    train(tmp_path, f"trainer.profiler={node}")
    assert "training_step" in (tmp_path / "fit-times.txt").read_text()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("+trainer.max_epoch=3", "Did you mean trainer.max_epochs?"),
        ("trainer.devices=[0,1]", "names GPUs"),
        ("trainer.profiler=nope", "'simple'"),
        ("trainer.max_time=00:00:00:00", "before its first step"),
        ("+callbacks.x._target_=torch.nn.ReLU", "should be a Callback"),
        ("+callbacks.x.patience=3", "needs a _target_"),
        ("+callbacks.x._target_=lightning.pytorch.callbacks.Timer", "pytorch_lightning.callbacks.Timer"),
        (
            "+callbacks.x={_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.1}",
            "callbacks=ema",
        ),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val_loss", "val/f1"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(overrides, words, tmp_path):
    assert words in refusal(tmp_path, *overrides.split())
    assert "finished" not in {result["status"] for result in results(tmp_path).values()}
