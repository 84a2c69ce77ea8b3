import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from losslab.records.groups import group_trials
from losslab.records.ranking import rankings
from tests.report.synthetic import beta, seeds, trial


def search(trials, metric="f1"):
    (found,) = rankings(group_trials(trials)[0], metric)
    return found


@given(st.integers(0, 10_000), st.integers(2, 6), st.integers(1, 3), st.lists(st.floats(0, 1), max_size=4))
def test_the_best_validation_mean_wins_whatever_its_further_seeds_score(draw, settings, shared, further):
    rng = np.random.default_rng(draw)
    val = rng.random((settings, shared))
    best = int(val.mean(axis=1).argmax())
    trials = [trial("x", s, val[b, s], rng.random(), settings=beta(b)) for b, s in np.ndindex(val.shape)]
    trials += [trial("x", seed, score, settings=beta(best)) for seed, score in enumerate(further, shared)]
    found = search([trials[i] for i in rng.permutation(len(trials))])
    assert found.winner.values["loss.beta"] == best
    assert found.scores[found.winner] == pytest.approx(val[best].mean())
    assert (found.tried, found.spent) == (settings, set(range(shared)))


def test_an_easy_seed_that_only_some_settings_ran_gives_them_no_edge():
    trials = [trial("x", 0, val, settings=beta(b)) for b, val in ((1, 0.6), (2, 0.7), (3, 0.5))]
    trials += [trial("x", 1, 0.99, settings=beta(b)) for b in (1, 3)]
    trials += [trial("x", 7, 0.99, settings=beta(4))]
    found = search(trials)
    assert [setting.values["loss.beta"] for setting in found.scores] == [2, 1, 3]
    assert found.tried == 4


def test_a_setting_that_diverged_in_the_search_ranks_below_a_steady_one():
    found = search(
        seeds("x", [0.9, None], val=0.9, settings=beta(1)) + seeds("x", [0.5, 0.5], settings=beta(2))
    )
    assert found.winner.values["loss.beta"] == 2


def test_diverging_on_a_further_seed_does_not_hand_the_win_to_another():
    found = search(seeds("x", [0.9, None], val=0.9, settings=beta(1)) + seeds("x", [0.5], settings=beta(2)))
    assert found.winner.values["loss.beta"] == 1


def test_stopped_trials_are_tried_but_not_ranked_and_running_ones_are_neither():
    trials = [
        trial("x", 0, 0.99, state=state, settings=beta(b)) for b, state in ((1, "stopped"), (2, "running"))
    ]
    found = search(trials + seeds("x", [0.5] * 4, settings=beta(3)))
    assert [setting.values["loss.beta"] for setting in found.scores] == [3]
    assert (found.tried, found.spent) == (2, {0})


def test_lower_wins_where_lower_is_better():
    found = search([trial("x", 0, 0.9, settings=beta(1)), trial("x", 0, 0.2, settings=beta(2))], "ece")
    assert list(found.scores.values()) == pytest.approx([0.1, 0.8])


def test_imports_stay_light():
    code = (
        "import sys, losslab.records.ranking; assert not {'matplotlib', 'scipy'} & sys.modules.keys();"
        "import losslab.report.command; print({'torch', 'hydra', 'matplotlib.pyplot'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
