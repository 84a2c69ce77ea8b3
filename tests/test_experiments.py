"""Every shipped experiment: its plan at full size, and a run in miniature."""

from collections import Counter

import pytest
import timm
from safetensors.torch import save_file

from losslab import cli
from losslab.config.compose import choices
from losslab.data.cifar_classes import CIFAR10, CIFAR100
from losslab.data.fashion import CLASSES
from losslab.inference import Predictor
from losslab.sweeps.plan import expand
from tests.data.samples import write_images
from tests.running import OWN, results

FAIR = dict.fromkeys(
    ["ce", "modulated_ce", "focal", "label_smoothing", "dice", "triplet", "margin", "npair", "proxy_nca"], 6
)
TAIL = dict.fromkeys(
    ["ce", "modulated_ce", "focal", "class_balanced_deferred", "logit_adjusted", "ldam_drw"], 6
)
RIVALS = dict.fromkeys(["modulated_ce", "triplet", "margin", "ce", "focal"], 5)
PHOTOS = ("photos/frozen", "photos/early", "photos/full")
CLASS_NAMES = {"cifar10": CIFAR10, "cifar100": CIFAR100, "fashion_mnist": CLASSES}
PLANS = {
    "beta_gamma_grid": ("fashion_sample", "resnet18", {"modulated_ce": 45}),
    "paper/1_beta_gamma": ("cifar10", "googlenet", {"modulated_ce": 18, "ce": 1, "focal": 1}),
    "paper/2_googlenet": ("cifar10", "googlenet", RIVALS | {"proxy_nca": 5, "npair": 5}),
    "paper/3_resnet50": ("cifar10", "resnet50", RIVALS),
    "paper/4_cifar100": ("cifar100", "googlenet", RIVALS),
    "paper/4_fashion_mnist": ("fashion_mnist", "resnet50", RIVALS),
    "fair/losses": ("cifar10", "resnet18", FAIR),
    "fair/long_tail": ("cifar10", "resnet32", TAIL),
    "small/grid": ("cifar10", "resnet32", {"modulated_ce": 45, "ce": 1}),
    "small/fair": ("cifar10", "resnet32", FAIR),
    "sprint/cifar10_long": ("cifar10", "sprintnet", {"label_smoothing": 1}),
    "study/grid": ("cifar10", "sprintnet", {"modulated_ce": 45, "ce": 1}),
    "study/losses": ("cifar10", "sprintnet", dict.fromkeys(FAIR, 1)),
    "study/long_tail": ("cifar10", "sprintnet", dict.fromkeys(TAIL, 1)),
    "study/noisy": ("cifar10", "sprintnet", dict.fromkeys([*list(FAIR)[:5], "proxy_nca"], 1)),
    "study/frozen": ("cifar10", "resnet50", dict.fromkeys(["ce", "modulated_ce", *list(FAIR)[5:]], 1)),
} | {f"sprint/{data}": (data, "sprintnet", {"label_smoothing": 1}) for data in CLASS_NAMES}
# Each runs what the miniature of another does.
PLANNED_ONLY = (
    *("beta_gamma_grid", "small/fair", "sprint/cifar10_long"),
    *("study/grid", "study/losses", "study/noisy", "study/frozen"),
)


def test_no_experiment_is_left_out():
    parts = {"paper/recipe", "small/size", "sprint/recipe", "study/recipe", "study/protocol"}
    assert set(choices("experiment")) == {*PLANS, *PHOTOS, *parts}


@pytest.mark.parametrize("name", PLANS)
def test_the_plan(name):
    data, model, trials = PLANS[name]
    configs = expand([f"experiment={name}"])
    assert Counter(config["loss"]["name"] for config in configs) == trials
    assert {(config["data"]["name"], config["model"]["name"]) for config in configs} == {(data, model)}
    if name.startswith("paper/"):
        recipes = {
            (c["optimizer"]["name"], c["optimizer"]["lr"], c["optimizer"]["weight_decay"]) for c in configs
        }
        assert recipes == {("adam", 1e-5, 4e-4)}
        assert {config["trainer"]["max_epochs"] for config in configs} == {70}


def test_the_long_sprint_leaves_other_losses_their_own_settings():
    configs = expand(["experiment=sprint/cifar10_long", "loss=focal,ce"])
    assert [config["loss"].get("alpha") for config in configs] == [1.0, None]


@pytest.mark.parametrize("name", [name for name in PLANS if name not in PLANNED_ONLY])
@pytest.mark.usefixtures("no_workers")
def test_a_miniature_runs_and_is_reported(name, tmp_path, monkeypatch):
    data, _, trials = PLANS[name]
    folders = [each.replace("/", "_") for each in CLASS_NAMES[data]]
    counts = {"train": 8 if len(folders) == 10 else 3, "test": 4 if len(folders) == 10 else 1}
    write_images(tmp_path / "data", {f"{s}/{each}": n for s, n in counts.items() for each in folders})
    study = tmp_path / "study"
    overrides = [f"experiment={name}", f"data.root={tmp_path / 'data'}", f"output_dir={study}"]
    overrides += ["trainer.max_epochs=1", "trainer.accelerator=cpu", "seed=0", "sweep.winner_seeds=[1]"]
    if max(trials.values()) == 6:  # the rates make no difference to what is run
        overrides += ["optimizer.lr=0.1"]
    if name.startswith("study/"):
        overrides += ["sweep.trials=1", "model.width=8"]
    if name.startswith("paper/"):  # with no download
        overrides += ["model.pretrained=false", "model.freeze=none", "sweep.winner_seeds=[]"]
    if name in ("paper/3_resnet50", "paper/4_cifar100"):  # each of the paper's networks once
        overrides += ["model.input_size=null", "model.stem=standard"]
    elif not name.startswith(("sprint/", "study/")):
        overrides += ["model=tiny", "model.input_size=28", "--config-dir", str(OWN)]
    assert cli.run(["train", *overrides]) == 0
    found = results(study).values()
    assert {(each["settings"]["loss.name"], each["status"]) for each in found} == {
        (loss, "finished") for loss in trials
    }

    wanted = {"recall.csv"}
    if name == "paper/1_beta_gamma":
        wanted |= {"curves.png", "curves-modulated_ce-beta.png", "curves-modulated_ce-gamma.png"}
    else:
        monkeypatch.setattr("losslab.report.command.MAX_ILLUSTRATED_GROUPS", 0)
    assert cli.run(["report", str(study)]) == 0
    assert wanted <= {path.name for path in study.glob("report/*/*")}


@pytest.mark.parametrize("name", PHOTOS)
@pytest.mark.usefixtures("no_workers")
def test_a_recipe_for_photos_trains_the_layers_that_it_names(name, tmp_path):
    start = timm.create_model("efficientnet_b0", num_classes=0).state_dict()
    save_file(start, tmp_path / "start.safetensors")
    write_images(tmp_path / "data", {"a": 10, "b": 10})
    overrides = [f"experiment={name}", "data=folder", f"data.root={tmp_path / 'data'}", "model.input_size=64"]
    overrides += [
        f"model.weights={tmp_path / 'start.safetensors'}",
        "trainer.max_epochs=1",
        "trainer.accelerator=cpu",
    ]
    assert cli.run(["train", *overrides, f"output_dir={tmp_path / 'study'}"]) == 0
    (trial,) = results(tmp_path / "study")
    now = Predictor.load(trial, device="cpu").model.backbone.state_dict()
    moved = [not now[key].equal(start[key]) for key in ("conv_stem.weight", "conv_head.weight")]
    assert moved == [name == "photos/full", name != "photos/frozen"]
