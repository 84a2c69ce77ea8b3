import subprocess
import sys

import pytest
from omegaconf import OmegaConf

from losslab import cli
from losslab.config.compose import GROUPS, Composer
from losslab.config.schema import RunSettings, check
from losslab.errors import UserError
from tests.running import OWN, composer, refusal, small

NEEDS = {
    "callbacks=notebook": ["callbacks.notebook.path=seen"],
    "model=timm": ["model.name=resnet10t"],
    "optimizer=custom": ["optimizer._target_=torch.optim.RMSprop"],
    "scheduler=custom": ["scheduler._target_=torch.optim.lr_scheduler.CosineAnnealingLR"],
}


@pytest.mark.parametrize("group", GROUPS)
def test_every_config_composes(group):
    assert composer().choices(group)
    for choice in (f"{group}={name}" for name in composer().choices(group)):
        config = composer().compose([choice, *NEEDS.get(choice, [])])
        assert check(RunSettings, config).seed == 0
        assert "${" not in str(config)


def test_composition_equals_hydras_own():
    overrides = [
        "data=cifar10",
        "loss=triplet",
        "loss.margin=0.5",
        "optimizer.lr=1e-2",
        "+loss.lr=${optimizer.lr}",
    ]
    theirs = composer().load(overrides)
    theirs = OmegaConf.to_container(
        OmegaConf.masked_copy(theirs, list(set(theirs) - {"hydra"})), resolve=True
    )
    ours = composer().compose(overrides)
    for group in ("data", "model", "loss", "optimizer", "scheduler"):
        assert ours[group].pop("name")
        theirs[group].pop("name", None)
    assert ours == theirs


def test_a_data_set_brings_its_recipe_and_the_user_overrules_it():
    config = composer().compose(["data=cifar10"])
    assert (config["optimizer"]["name"], config["trainer"]["max_epochs"]) == ("sgd", 200)
    config = composer().compose(["optimizer=adam", "trainer.max_epochs=3", "data=cifar10"])
    assert (config["optimizer"]["name"], config["trainer"]["max_epochs"]) == ("adam", 3)


@pytest.mark.parametrize("path", ["~/photos", "/a b/Fotos (2026)/写真", "it's", "2026", "a, b"])
def test_paths_need_no_quoting_for_hydra(path):
    assert composer().compose(["data=folder", f"data.root={path}"])["data"]["root"] == path


@pytest.mark.parametrize("name", ["Größe", "label (final)", "a=b", "it's", "007"])
def test_names_of_columns_need_no_quoting_either(name):
    assert composer().compose(["data=manifest", f"data.label_column={name}"])["data"]["label_column"] == name


def test_a_folder_whose_name_looks_like_an_interpolation_stays_as_it_is(tmp_path):
    (photos := tmp_path / "r${seed}").mkdir()
    assert composer().compose(["data=folder", f"data.root={photos}"])["data"]["root"] == str(photos)
    assert composer().compose(["output_dir=runs/s${seed}"])["output_dir"] == "runs/s0"


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("loss=modulated", ["modulated_ce", "triplet"]),
        ("loss.bta=3", ["Did you mean loss.beta?", "loss.gamma"]),
        ("loss=ce loss.beta=3", ["loss.beta", "loss=ce"]),
        ("lr=0.1", ["optimizer.lr"]),
        ("epochs=3", ["trainer.max_epochs"]),
        ("+epochs=3", ["epochs is not a setting"]),
        ("loss.beta=big", ["loss.beta=big", "number"]),
        ("model.pretrained=yes", ["model.pretrained", "true or false"]),
        ("model=timm", ["model.name"]),
        ("seed=0,1", ["-m"]),
        ("seed=-1", ["seed=-1"]),
        ("seed", ["key=value"]),
        ("select=loss", ["select=loss", "recall@1"]),
        ("trainer.max_epochs=0", ["trainer.max_epochs=0"]),
        ("trainer.max_epochs=2.5", ["trainer.max_epochs=2.5"]),
        ("trainer.precision=fp8", ["trainer.precision", "bf16"]),
        ("trainer.num_nodes=2", ["NODE_RANK"]),
        ("hydra/launcher=submitit_local", ["-m"]),
        ("--config-dir /no/such/folder", ["/no/such/folder"]),
        ("-m seed=range(10000000000)", ["limit"]),
        ("-m seed=range(3,3)", ["no values"]),
        ("-m optimizer.lr=interval(0,1)", ["range("]),
        ("hydra.run.dir=elsewhere", ["no effect", "output_dir"]),
        ("hydra.job.chdir=true", ["no effect"]),
        ("+loss.note=Größe", ["quote it twice", "+loss.note='Größe'"]),
        ("+trainer.strategy=fsdp", ["trainer.strategy=fsdp cannot work", "DDP"]),
        ("+trainer.val_check_interval=0.5", ["one score per epoch"]),
        ("trainer.limit_val_batches=0", ["trainer.limit_val_batches=0 cannot work"]),
        ("trainer.precision=bf16-true", ["float32"]),
        ("trainer.devices=[0,0]", ["[0,1]"]),
    ],
)
def test_a_mistake_on_the_command_line_is_named(overrides, words, capsys, tmp_path):
    assert cli.run(["train", f"output_dir={tmp_path}", *overrides.split()]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("loss.beta=-1", "loss.beta"),
        ("loss.beta=null", "loss.beta"),
        ("loss.beta=nan", "loss.beta"),
        ("loss.reduction=none", "loss.reduction"),
        ("+loss.colour=1", "colour"),
        ("loss=triplet loss.mining=easy", "semihard"),
        ("loss._target_=nowhere.Loss", "nowhere.Loss"),
        ("optimizer.lr=-1", "optimizer.lr=-1"),
        ("optimizer.weight_decay=-1", "optimizer.weight_decay=-1"),
        ("scheduler.warmup=5", "scheduler.warmup"),
        ("data.batch_size=0", "data.batch_size=0"),
        ("data=cifar10 data.root=/no/such/folder", "/no/such/folder"),
        ("model=timm model.name=resnet19", "resnet18"),
        ("model.freeze=backbone", "model.pretrained"),
        ("model=resnet18 model.pretrained=true model.stem=small", "model.stem"),
        ("model.weights=/no/such/file", "model.weights"),
        ("trainer.accelerator=gpu trainer.devices=63", "trainer.devices=63"),
        ("loss=unruly loss.trick=greed", "data.batch_size"),
        ("output_dir=/dev/null/x", "output_dir"),
    ],
)
def test_a_bad_setting_is_named_without_a_traceback(overrides, words, tmp_path):
    assert words in refusal(tmp_path, *overrides.split())


@pytest.mark.parametrize(
    "overrides",
    [
        "data.crop_padding=99",
        "loss=triplet data.batch_size=4",
        "loss.reduction=none",
        "+optimizer.colour=red",
        "scheduler=custom scheduler._target_=torch.optim.lr_scheduler.StepLR",
        "+trainer.colour=red",
        "callbacks=ema callbacks.ema.decay=2",
        "logger=wandb logger.project=a/b",
        "+data.transform._target_=torchvision.transforms.v2.Resize +data.transform.size=9",
    ],
)
def test_a_dry_run_refuses_what_training_refuses(overrides, tmp_path, capsys):
    message = refusal(tmp_path / "trained", *overrides.split())
    arguments = small(f"output_dir={tmp_path / 'dry'}", *overrides.split())
    assert cli.run(["train", "--dry-run", "--config-dir", str(OWN), *arguments]) == 1
    assert capsys.readouterr().err == f"Error: {message}\n"
    assert not (tmp_path / "dry").exists()


def test_broken_yaml_names_its_file(tmp_path):
    (tmp_path / "loss").mkdir()
    (tmp_path / "loss" / "mine.yaml").write_text("a: [1\n")
    with pytest.raises(UserError, match=r"mine\.yaml"):
        Composer([tmp_path]).compose(["loss=mine"])


def test_help_and_a_misspelt_key_import_nothing_heavy():
    code = (
        "import sys; from losslab import cli; status = cli.run(['train', 'loss.bta=1']);"
        "print(status, {'torch', 'numpy', 'pandas'} & sys.modules.keys()); cli.run(['train', '--help'])"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert out.startswith("1 set()")
    assert "proxy_nca" in out
