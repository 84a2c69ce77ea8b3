"""`losslab refit`."""

import shutil
from statistics import median

import pytest
import torch
from safetensors.torch import load_file

from losslab import cli
from losslab.compare.refit import refit_job
from losslab.inference import Predictor
from losslab.records.groups import group_trials
from losslab.records.standings import Standing
from losslab.training.module import TrainingModule
from losslab.trials.identity import forget_files
from tests.compare.shades import write_shades
from tests.running import train
from tests.test_stored import STORED

pytestmark = pytest.mark.usefixtures("no_workers")
SPRINT = (
    "model=sprintnet",
    "model.width=8",
    "data.fraction=1",
    "data.batch_size=10",
    "data.near_copies=false",
)


@pytest.fixture
def data(tmp_path):
    write_shades(tmp_path / "photos", 20)
    return "data=folder", f"data.root={tmp_path / 'photos'}", "data.image_size=16", *SPRINT


@pytest.fixture
def steps(monkeypatch):
    """The epoch and the rate of each training step."""
    seen, step = [], TrainingModule.training_step

    def noting(module, *given):
        seen.append((module.current_epoch + 1, module.trainer.optimizers[0].param_groups[0]["lr"]))
        return step(module, *given)

    monkeypatch.setattr(TrainingModule, "training_step", noting)
    return seen


def test_it_takes_the_commonest_setting_with_its_median_epoch_and_temperature(data, tmp_path):
    trials = {
        (fold, lr): train(
            tmp_path / "study", *data, "loss=ce", "data.folds=3", f"data.fold={fold}", f"optimizer.lr={lr}"
        )
        for fold in range(3)
        for lr in (0.01, 0.02)
    }
    for (fold, lr), trial in trials.items():
        trial.val |= {"f1": 0.9 if (lr == 0.02) == (fold > 0) else 0.8, "kappa": 0.8}
        trial.best_epoch = fold + 1
    job = refit_job(Standing.of(group_trials(trials.values())[0], "ce", "f1"), tmp_path / "model.safetensors")
    assert (job.config["optimizer"]["lr"], job.refit.epoch) == (0.02, 3)
    assert job.refit.temperature == median(trials[fold, 0.02].temperature for fold in (1, 2))


@pytest.mark.parametrize(
    "more",
    [
        ("loss=triplet", "callbacks=[ema,early_stopping]", "select=nll"),
        ("scheduler=plateau", "scheduler.patience=0", "+scheduler.threshold=0.9", "select=accuracy"),
    ],
)
def test_all_images_train_up_to_the_chosen_epoch_and_none_can_then_test(more, data, tmp_path, steps, capsys):
    trial = train(tmp_path / "study", *data, *more)
    before, out = load_file(trial.folder / "model.safetensors"), tmp_path / "study" / "model.safetensors"
    steps.clear()
    assert cli.run(["refit", str(tmp_path / "study")]) == 0
    assert [epoch for epoch, _ in steps] == [each + 1 for each in range(trial.best_epoch) for _ in range(6)]
    if "scheduler=plateau" in more:
        assert list(dict(steps).values()) == pytest.approx(
            [each.lr for each in trial.history[: trial.best_epoch]]
        )
        assert len(set(dict(steps).values())) > 1
    card = Predictor.load(out).card
    assert (len(card.seen), card.temperature) == (60, trial.temperature)
    torch.testing.assert_close(before, load_file(trial.folder / "model.safetensors"))
    assert not list((tmp_path / "study" / ".refit").rglob("*.json"))

    assert cli.run(["eval", str(out)]) == cli.run(["eval", str(out), *data[:2]]) == 1
    said = capsys.readouterr().err
    assert "it has no test split" in said
    assert "All 60 images" in said
    write_shades(tmp_path / "new", 5, seed=1)
    assert cli.run(["eval", str(out), "data=folder", f"data.root={tmp_path / 'new'}"]) == 0
    assert "15 test images" in capsys.readouterr().out


def test_refusals(data, tmp_path, capsys):
    study = tmp_path / "study"
    trial, _ = (train(study, *data, "trainer.max_epochs=1", f"loss={loss}") for loss in ("focal", "dice"))

    def refusal(*given):
        assert cli.run(["refit", *map(str, given)]) == 1
        return capsys.readouterr().err

    assert "Give --choice" in refusal(study)
    assert "--choice ce has no result" in refusal(study, "--choice", "ce")
    assert "replace a trial's own model" in refusal(study, "--out", trial.folder / "model.safetensors")
    next((tmp_path / "photos" / "red").iterdir()).unlink()
    forget_files()
    assert "The images have changed" in refusal(trial.folder)


def test_a_format_1_trial_keeps_its_crop(tmp_path):
    shutil.copytree(STORED / "format1_photos", tmp_path / "old")
    trial = next((tmp_path / "old" / "study").glob("triplet-*"))
    assert cli.run(["refit", str(trial)]) == 0
    then, now = (Predictor.load(trial / f"{name}.safetensors") for name in ("model", "refitted"))
    assert now.preprocessing == then.preprocessing
