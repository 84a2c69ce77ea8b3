"""Reading the command, and storing its plan."""

import pytest

from losslab.compare.plans import NAME, Plan, read_plan, write_plan
from losslab.compare.request import Request
from losslab.config.compose import Composer
from losslab.errors import UserError
from losslab.sweeps.plan import expand


def request_of(*arguments, minutes=10, losses=()):
    return Request.of(arguments, minutes, losses, Composer())


@pytest.mark.parametrize("name", ["photos", "my photos, 2 (new)", "a=b", "${seed}", "it's", "1e3"])
def test_any_folder_name_reaches_the_stored_config(name, tmp_path):
    (root := tmp_path / name).mkdir()
    request = request_of(str(root), f"output_dir={tmp_path / 'out'}")
    write_plan(
        plan := Plan(request, ["a class\nname: odd"], 1, 1, 1), [*request.overrides, "loss=ce"], Composer()
    )
    (config,) = expand([f"experiment={NAME}"], plan.config_dirs)
    assert (config["data"]["root"], config["output_dir"]) == (str(root), str(tmp_path / "out"))


@pytest.mark.parametrize(
    "given",
    [
        ["experiment=photos/early", "data=cifar10", "model=resnet50", "loss=ce,triplet", "loss.margin=0.3"],
        [
            "experiment=sprint/recipe",
            "model.width=16",
            "loss=ce,focal",
            "optimizer.lr=0.1,0.2",
            "loss.gamma=1,2",
        ],
        [
            "loss=ce,class_balanced",
            "callbacks=[ema,early_stopping]",
            "+trainer.benchmark=false",
            "logger=csv",
        ],
        [
            "experiment=photos/frozen",
            "loss=ce",
            "data.folds=2",
            "sweep.winner_seeds=[3,4]",
            "optimizer.lr=1e-5",
        ],
    ],
)
def test_the_stored_experiment_gives_the_trials_of_its_overrides(given, tmp_path):
    request = request_of(output := f"output_dir={tmp_path}")
    write_plan(plan := Plan(request, [], 1, 1, 1), given, Composer())
    stored, typed = expand([f"experiment={NAME}"], plan.config_dirs), expand([*given, output])
    assert len(stored) == len(typed)
    assert all(each in typed for each in stored)


def test_only_the_same_command_continues_a_plan_and_no_other_may_join_its_trials(tmp_path):
    output = f"output_dir={tmp_path}"
    write_plan(plan := Plan(request_of(output), ["why"], 1, 2, 3), ["loss=ce"], Composer())
    assert read_plan(request_of(output)) == plan
    assert read_plan(request_of(output, minutes=20)) is None
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(UserError, match="a comparison with other arguments"):
        read_plan(request_of(output, minutes=20))
    (tmp_path / "plan" / "plan.json").unlink()
    with pytest.raises(UserError, match="holds other work"):
        read_plan(request_of(output))


def test_each_command_has_a_folder_of_its_own(tmp_path):
    requests = request_of(), request_of(minutes=5), request_of("select=mcc"), request_of(str(tmp_path))
    assert len({each.folder for each in requests}) == 4
    assert request_of().folder == requests[0].folder


def test_the_baseline_always_takes_part():
    assert request_of(losses=["focal"]).losses == request_of("loss=focal,ce").losses == ("ce", "focal")


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (["nowhere"], {}, "nowhere does not exist"),
        ([".", ".."], {}, "both look like paths"),
        ([".", "data=cifar10"], {}, "both name the images"),
        (["seed=0,1"], {}, "only losses are compared"),
        (["hydra/launcher=joblib"], {}, "cannot be planned for"),
        (["data.fold=1"], {}, "cannot be planned for"),
        ([], {"minutes": float("nan")}, "--minutes nan should be above 0"),
        ([], {"losses": ["ce"]}, "needs a loss to compare"),
    ],
)
def test_refusals(arguments, options, words):
    with pytest.raises(UserError, match=words):
        request_of(*arguments, **options)
