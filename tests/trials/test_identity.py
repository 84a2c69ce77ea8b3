import shutil

import pytest
from PIL import Image

from losslab.config.compose import Composer, flatten
from losslab.trials import sources
from losslab.trials.identity import forget_files, identify
from tests.running import config, small


def trial_id(*overrides):
    return identify(config("outputs", *overrides)).id


@pytest.mark.parametrize(
    "override",
    [
        "output_dir=elsewhere",
        "logger=wandb",
        "rerun=true",
        "trainer.threads=3",
        "loss.beta=4",  # the config says 4.0
        "optimizer.weight_decay=5e-2",
        "logger=[csv,tensorboard]",
        "trainer.profiler=simple",
        "trainer.log_every_n_steps=3",
        "+callbacks.rates._target_=pytorch_lightning.callbacks.LearningRateMonitor",
        "+callbacks.bar._target_=pytorch_lightning.callbacks.RichProgressBar",
        "sweep.workers=2",
    ],
)
def test_cosmetic_settings_name_the_same_trial(override):
    assert trial_id(override) == trial_id()


def test_every_other_setting_names_another():
    overrides = ["seed=1", "loss.beta=3", "optimizer.lr=0.1", "trainer.precision=bf16", "data.flip=false"]
    overrides += [
        "data.split_seed=1",
        "select=nmi",
        "trainer.max_epochs=5",
        "model.embedding_size=8",
        "seed=0",
        "callbacks=ema",
        "callbacks=early_stopping",
        "trainer.limit_train_batches=1",
        "trainer.limit_train_batches=1.0",
        "data.mixup=0.2",
        "data.sampler=weighted",
        "+data.transform._target_=torchvision.transforms.v2.RandAugment",
    ]
    assert len({trial_id(each) for each in overrides}) == len(overrides)


def test_only_the_losses_in_use_count():
    names = {file.name for file in sources.named_files(flatten(config("unused", "loss=triplet")), "loss")}
    assert "triplet.py" in names
    assert not names & {"modulated_ce.py", "dice.py", "__init__.py"}


def test_editing_an_own_loss_or_what_it_imports_is_a_new_trial(tmp_path):
    (tmp_path / "loss").mkdir()
    (tmp_path / "loss" / "edited.yaml").write_text("_target_: edited_loss.Loss\n")
    loss = "import torch\nclass Loss(torch.nn.Module):\n    def forward(self):\n        import edited_part\n"
    files = {"edited_loss.py": loss, "edited_part.py": "A = 1\n", "unrelated.py": "B = 1\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    composed = Composer([tmp_path]).compose(small("loss=edited", "model=resnet32"))
    seen = [identify(composed)]
    for name, text in files.items():
        (tmp_path / name).write_text(text + "C = 2\n")
        forget_files()
        seen.append(identify(composed))
    assert seen[0].id != seen[1].id != seen[2].id == seen[3].id
    assert len({trial.identity["code"] for trial in seen}) == 1  # so it is still compared with other losses


def test_a_library_on_the_import_path_is_not_the_users_code(tmp_path, monkeypatch):
    (tmp_path / "modules" / "site_library-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "modules" / "site_library.py").write_text("A = 1\n")
    (tmp_path / "leaning_loss.py").write_text("import site_library\nclass Loss: ...\n")
    for folder in (tmp_path, tmp_path / "modules"):
        monkeypatch.syspath_prepend(folder)
    forget_files()
    files = sources.named_files({"loss._target_": "leaning_loss.Loss"}, "loss")
    assert {file.name for file in files} == {"leaning_loss.py"}


def test_a_changed_folder_is_a_new_trial_and_a_moved_one_is_not(tmp_path):
    for index in range(20):
        (tmp_path / "a" / "xy"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (28, 28), index).save(tmp_path / "a" / "xy"[index % 2] / f"{index}.png")
    shutil.copytree(tmp_path / "a", tmp_path / "b")

    def of(name):
        forget_files()
        return trial_id(
            "data=folder", f"data.root={tmp_path / name}", "data.image_size=28", "data.fraction=1"
        )

    assert of("a") == of("b")
    Image.new("L", (28, 28), 99).save(tmp_path / "b" / "x" / "0.png")
    assert of("a") != of("b")
