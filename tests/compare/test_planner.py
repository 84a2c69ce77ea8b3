"""What is planned for which images and time. The costs are given, so that nothing depends on this machine."""

import re

import pytest

from losslab.compare import planner
from losslab.compare.costs import Cost
from losslab.compare.request import Clock, Request
from losslab.config.compose import Composer
from losslab.errors import NoWeightsError, UserError
from losslab.sweeps.plan import expand
from tests.data.samples import write_images

COMPOSER = Composer()
REPEAT = {"backbone": 10, "early": 600, "none": 6000}  # seconds


@pytest.fixture(autouse=True)
def costs(monkeypatch):
    def measure(configs, folds):
        model = configs[0]["model"]
        if model["name"] == "sprintnet":
            return Cost(10, model["width"] * configs[0]["trainer"]["max_epochs"] / 4, 10, 2, "CPU")
        if offline:
            raise NoWeightsError("There is no network.")
        return Cost((model["input_size"] or 224) ** 2 / 100, REPEAT[model["freeze"]], 10, 2, "CPU")

    offline = []
    monkeypatch.setattr(planner, "measure", measure)
    monkeypatch.setattr(Clock, "left", property(lambda clock: 60 * clock.minutes))
    return offline


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    write_images(root := tmp_path_factory.mktemp("photos"), {"a": 40, "b": 10}, size=(80, 70))
    return str(root)


def planned(*arguments, minutes, losses=("focal",)):
    request = Request.of(arguments, minutes, losses, COMPOSER)
    plan, overrides = planner.make_plan(COMPOSER, request, Clock(minutes))
    return "\n".join(plan.reasons), expand(overrides)


@pytest.mark.parametrize(
    ("minutes", "freeze", "size"),
    [
        (4, "backbone", 96),
        (8, "backbone", 160),
        (20, "backbone", None),
        (200, "early", None),
        (2000, "none", None),
    ],
)
def test_more_time_buys_a_stronger_recipe(minutes, freeze, size, photos):
    _, configs = planned(photos, minutes=minutes)
    assert {(each["model"]["freeze"], each["model"]["input_size"]) for each in configs} == {(freeze, size)}


def test_the_minutes_that_a_refusal_names_are_enough(photos):
    with pytest.raises(UserError, match="No fair comparison") as refusal:
        planned(photos, minutes=1)
    assert planned(photos, minutes=int(re.search(r"needs --minutes (\d+)", str(refusal.value))[1]))


def test_a_small_uneven_set_gets_folds_and_losses_for_rare_classes_under_one_recipe(photos):
    reasons, configs = planned(photos, minutes=20, losses=())
    losses = {each["loss"]["name"]: each["loss"] for each in configs}
    assert len(configs) == 5 * len(losses) >= 30
    assert {"ce", "modulated_ce", "logit_adjusted"} <= losses.keys()
    assert any(each.get("reads") == "embedding" for each in losses.values())
    assert len({str(each | {"loss": 0, "data": each["data"] | {"fold": 0}}) for each in configs}) == 1
    assert "With --minutes" in reasons


def test_given_splits_are_kept_and_small_images_keep_their_size(tmp_path):
    write_images(tmp_path, {"train/a": 9, "train/b": 9, "test/a": 3, "test/b": 3})
    _, configs = planned(str(tmp_path), minutes=20, losses=())
    assert {(each["data"]["folds"], each["data"]["image_size"]) for each in configs} == {(None, 12)}
    assert len(configs) == 6
    assert "logit_adjusted" not in {each["loss"]["name"] for each in configs}


def test_one_large_photo_among_thumbnails_is_not_shrunk_to_their_size(tmp_path):
    write_images(tmp_path, {"a": 51, "c": 50})
    write_images(tmp_path, {"a/large": 1}, size=(90, 70))
    assert planned(str(tmp_path), minutes=20)[1][0]["data"]["image_size"] == 224


def test_the_sample_needs_no_download_and_photos_do_without_one(photos, costs):
    assert not planned(minutes=10_000)[1][0]["model"]["pretrained"]
    costs.append(True)
    reasons, (config, *_) = planned(photos, minutes=10)
    assert (config["model"]["name"], config["model"]["input_size"]) == ("sprintnet", 64)
    assert "No published weights" in reasons


def test_overrides_win(photos):
    given = "model=resnet18", "data.folds=3", "sweep.trials=2", "sweep.winner_seeds=[7]", "loss.gamma=3"
    reasons, configs = planned(photos, *given, minutes=20)
    last = configs[-1]
    assert (len(configs), last["model"]["name"], last["loss"]["gamma"]) == (6, "resnet18", 3)
    assert (last["sweep"]["trials"], last["sweep"]["winner_seeds"]) == (2, [7])
    assert "18 trials" in reasons


def test_a_setting_that_the_recipe_lacks_is_an_error_and_no_reason_for_a_weaker_one(photos):
    with pytest.raises(UserError, match=r"optimizer\.betas is not a setting"):
        planned(photos, "optimizer.betas=[0.9,0.9]", minutes=20)


def test_images_that_take_too_long_to_decode_are_refused_before_that(photos, monkeypatch):
    monkeypatch.setattr("losslab.compare.survey.decoding_seconds", lambda *given: 3600)
    with pytest.raises(UserError, match="Decoding the 50 images takes about"):
        planned(photos, minutes=20)
