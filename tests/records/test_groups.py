import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from losslab.records.groups import group_trials, slug, swept_key
from losslab.report.wording import titles
from tests.report.synthetic import beta, trial


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"settings": {"data.name": "other"}}, "other"),
        ({"settings": {"data.imbalance": 100}}, "data.imbalance=100"),
        ({"settings": {"model.name": "resnet50"}}, "resnet50"),
        ({"settings": {"trainer.max_epochs": 9}}, "9 epochs"),
        ({"settings": {"select": "nmi"}}, "select=nmi"),
        ({"identity": {"data": "d1"}}, "data=d1"),
        ({"identity": {"precision": "bf16"}}, "precision=bf16"),
        ({"identity": {"code": "c1"}}, "code=c1"),
    ],
)
def test_other_conditions_split_groups_and_show_in_the_title(change, named):
    groups = group_trials([trial("ce"), trial("ce", **change)])
    assert len({group.slug for group in groups}) == 2
    assert sum(named in title for title in titles(groups)) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"settings": beta(2)},
        {"settings": {"optimizer.lr": 0.1}},
        {"settings": {"scheduler.milestones": [3, 5]}},
        {"identity": {"loss_code": "edited"}},
    ],
)
def test_tuning_makes_another_setting_of_the_same_loss(change):
    (group,) = group_trials([trial("ce", 0), trial("ce", 1), trial("ce", 0, **change)])
    assert sorted(sorted(setting.trials) for setting in group.draws[0].choices["ce"]) == [[0], [0, 1]]


def test_a_copied_trial_counts_once_and_a_finished_copy_wins():
    copies = [
        trial("ce", state="running", settings=beta(4)),
        *(trial("ce", settings=beta(b)) for b in (4, 4.0)),
    ]
    (group,) = group_trials(copies)
    assert [one.state for one in group.trials] == ["finished"]


def test_a_groups_folder_keeps_its_name_as_the_study_grows():
    (alone,) = group_trials([trial("ce")])
    grown = group_trials([trial("dice", 3), trial("ce"), trial("ce", identity={"code": "c1"})])
    assert grown[0].slug == alone.slug


@given(st.lists(st.text(), min_size=2, max_size=2, unique=True))
def test_slugs_are_safe_and_distinct(names):
    first, second = map(slug, names)
    assert first != second
    assert re.fullmatch(r"[a-z0-9_-]{0,45}", first)


def on(split_seed, data, source="s", loss="ce", **settings):
    return trial(
        loss, settings={"data.split_seed": split_seed, **settings}, identity={"data": data}, source=source
    )


@pytest.mark.parametrize("source", ["s", None], ids=["format 2", "format 1"])
def test_splits_of_the_same_images_pool(source):
    (group,) = group_trials([on(0, "a", source), on(1, "b", source), on(1, "b", source, loss="x")])
    assert [(draw.split_seed, list(draw.choices)) for draw in group.draws] == [(0, ["ce"]), (1, ["ce", "x"])]
    assert group.slug == group_trials([on(0, "a", source)])[0].slug


def test_other_images_never_pool():
    assert len(group_trials([on(0, "a"), on(1, "b", "other")])) == 2
    assert len(group_trials([on(0, "a", None), on(0, "b", None, loss="x")])) == 2


@pytest.mark.parametrize(
    ("one", "other", "key", "choices"),
    [
        ({"data.cutout": 16}, {"data.cutout": 8}, "data.cutout", ["data.cutout=8", "data.cutout=16"]),
        (
            {"model.name": "b", "model.backbone.name": "b"},
            {"model.name": "a", "model.backbone.name": "a"},
            "model",
            ["a", "b"],
        ),
        ({"callbacks.ema._target_": "x.EMA"}, {}, "callbacks", ["callbacks=none", "callbacks=ema"]),
        (
            {"data.transform._target_": "v2.A"},
            {"data.transform": None},
            "data.transform",
            ["data.transform=none", "data.transform=A"],
        ),
        (
            {"data.flip": True, "optimizer.lr": 1},
            {"data.flip": False},
            "data.flip",
            ["data.flip=false", "data.flip=true"],
        ),
        ({"loss.beta": 2}, {"loss.beta": 4.0}, "loss.beta", ["loss.beta=2", "loss.beta=4"]),
    ],
)
def test_with_one_loss_the_one_swept_key_is_compared(one, other, key, choices):
    trials = [trial("ce", seed, settings=each) for each in (one, other) for seed in (0, 1)]
    assert swept_key(trials) == key
    assert [group.choices for group in group_trials(trials, key)] == [choices]
    assert swept_key([*trials, trial("x", settings=one)]) == "loss"
