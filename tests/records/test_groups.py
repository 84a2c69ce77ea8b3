import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from losslab.records.groups import group_trials, slug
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
    assert sorted(sorted(setting.trials) for setting in group.losses["ce"]) == [[0], [0, 1]]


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
