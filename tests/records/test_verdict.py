import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from losslab.records.groups import group_trials
from losslab.records.verdict import judge
from losslab.report.findings import recommendation, remark, sentence, warnings
from losslab.report.scores import scoreboard
from scripts.simulate_verdict import Design, false_positives, power
from tests.report.synthetic import beta, seeds, trial

CE = [0.70, 0.75, 0.65, 0.72, 0.68]
AHEAD = [0.751, 0.798, 0.702, 0.770, 0.729]
BEHIND = [0.651, 0.698, 0.602, 0.670, 0.629]


def verdict_of(trials, metric="f1"):
    (group,) = group_trials(trials)
    verdict = judge(group, "ce", metric)
    return verdict, sentence(verdict)


def ends(comparison):
    return comparison.interval.low, comparison.interval.high


def student(ours, theirs, intervals=1):
    return pytest.approx(tuple(ttest_rel(ours, theirs).confidence_interval(1 - 0.05 / intervals)))


@given(st.integers(0, 10_000), st.integers(3, 8), st.integers(1, 4))
def test_intervals_equal_scipys_paired_ones_at_the_corrected_level(draw, n, rivals):
    ce, *others = np.random.default_rng(draw).random((1 + rivals, n))
    trials = seeds("ce", ce) + [one for i, tests in enumerate(others) for one in seeds(str(i), tests)]
    comparisons = verdict_of(trials)[0].comparisons
    assert len(comparisons) == rivals
    for one in comparisons:
        assert ends(one) == student(others[int(one.choice)], ce, rivals)


def test_pairing_finds_a_gain_smaller_than_the_spread_over_seeds():
    _, text = verdict_of(seeds("ce", CE) + seeds("x", AHEAD))
    assert text == "On test f1, x is better than ce (+0.0500, 95% interval +0.0480 to +0.0520, 5 seeds)."


@pytest.mark.parametrize("metric", ["f1", "nll"])
def test_better_follows_the_metrics_direction(metric):
    verdict, _ = verdict_of(seeds("ce", CE) + seeds("up", AHEAD) + seeds("down", BEHIND), metric)
    assert [(one.choice, one.finding) for one in verdict.comparisons] == [("up", "better"), ("down", "worse")]


def test_only_seeds_in_common_are_paired():
    (one,) = verdict_of(seeds("ce", CE[:4]) + seeds("x", AHEAD[1:], start=1))[0].comparisons
    assert ends(one) == student(AHEAD[1:4], CE[1:4])


@pytest.mark.parametrize(("start", "words"), [(0, "1 seed"), (5, "no usable seed")])
def test_fewer_than_two_seeds_give_no_verdict(start, words):
    verdict, text = verdict_of(seeds("ce", [0.1]) + seeds("x", [0.9], start=start))
    assert verdict.comparisons[0].interval is None
    assert text == f"On test f1, we cannot tell with {words} whether x differs from ce."


@pytest.mark.parametrize("gain", [0, 0.0001])
def test_seeds_that_agree_exactly_do_not_prove_a_one_image_gain(gain):
    (one,) = verdict_of(seeds("ce", [0.5] * 3) + seeds("x", [0.5 + gain] * 3))[0].comparisons
    assert one.interval.low < 0 < one.interval.high


@pytest.mark.parametrize("tuned", ["x", "ce"])
def test_the_seed_that_chose_either_winner_is_set_aside(tuned):
    grid = [trial(tuned, 0, 0.1, 0.99, settings=beta(b)) for b in range(44)]
    verdict, _ = verdict_of(grid + seeds("ce", CE) + seeds("x", AHEAD))
    (one,) = verdict.comparisons
    assert ends(one) == student(AHEAD[1:], CE[1:])
    assert remark(one, verdict) == "without seed 0, which chose the settings"


def test_without_further_seeds_the_interval_pays_for_every_pair_of_settings():
    losers = [("x", 1), ("x", 2), ("ce", 1)]
    grid = [one for loss, b in losers for one in seeds(loss, [0.99] * 5, val=0.1, settings=beta(b))]
    (one,) = verdict_of(grid + seeds("ce", CE) + seeds("x", AHEAD))[0].comparisons
    assert ends(one) == student(AHEAD, CE, 3 * 2)


@pytest.mark.parametrize(
    ("ce", "x", "outcome", "failed"),
    [
        (CE, [*AHEAD[:4], None], "cannot tell", "x"),
        (CE, [*BEHIND[:4], None], "worse", "x"),
        ([*CE[:4], None], AHEAD, "better", "ce"),
        ([*CE[:4], None], BEHIND, "cannot tell", "ce"),
    ],
)
def test_a_loss_that_diverged_cannot_win_on_its_surviving_seeds(ce, x, outcome, failed):
    verdict, text = verdict_of(seeds("ce", ce) + seeds("x", x))
    assert verdict.comparisons[0].finding == outcome
    assert f"{failed} failed on 1 of 5 seeds" in text


def test_the_sentence_admits_what_is_absent_or_to_come():
    others = [trial("x", 5, state="running"), trial("dice", state="failed")]
    _, text = verdict_of(seeds("ce", CE) + seeds("x", AHEAD) + others)
    assert text.endswith("; dice has no result; this may change, with 1 trial still to finish.")


@pytest.mark.parametrize(
    ("design", "fools_a_plain_test"),
    [
        (Design("plain", 4), False),
        (Design("many rivals", 4, rivals=6), True),
        (Design("best of 45, then further seeds", 1, 4, settings=45), False),
        (Design("best of 45 and no further seeds", 4, settings=45), True),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_equal_losses_are_called_different_about_one_time_in_twenty_at_most(design, fools_a_plain_test):
    studies = 400
    bound = 0.05 + 3 * (0.05 * 0.95 / studies) ** 0.5
    ours, naive = false_positives(design, studies)
    assert ours <= bound
    assert naive > bound or not fools_a_plain_test


def test_a_real_gain_is_found_after_a_search():
    assert power(Design("tuned", 1, 5, settings=45), gain=3, studies=100) > 0.8


def test_a_small_sure_gain_is_no_difference_that_matters():
    verdict, text = verdict_of(seeds("ce", CE) + seeds("x", [score + 0.004 for score in CE]))
    assert text.startswith("On test f1, there is no difference that matters between x and ce (+0.0040")
    assert recommendation(verdict).startswith("Use ce:")
    assert judge(verdict.group, "ce", "f1", tolerance=0.001).comparisons[0].finding == "better"


@pytest.mark.parametrize(
    ("ce", "x", "idle"),
    [
        ({"val": 0.0}, {"val": 0.5, "untrained": {"f1": 0.49}}, "x and ce"),
        ({"val": 0.0}, {"val": 0.5}, "ce"),
        ({}, {"val": 0.02}, "x"),
    ],
)
def test_a_run_that_did_not_learn_opens_the_verdict_and_decides_nothing(ce, x, idle):
    verdict, text = verdict_of(seeds("ce", CE, **ce) + seeds("x", AHEAD, **x))
    assert text.startswith(f"{idle} did not learn. ")
    assert not re.search(
        "better than|worse than|no difference",
        " ".join([text, recommendation(verdict), *warnings(verdict, None)]),
    )


def test_a_setting_that_did_not_learn_never_wins():
    idle = seeds("x", [0.9], val=0.6, untrained={"f1": 0.6}, settings=beta(1))
    verdict, _ = verdict_of(idle + seeds("x", [0.5], val=0.5, untrained={"f1": 0.4}, settings=beta(2)))
    assert verdict.winners["x"].commonest.values["loss.beta"] == 2


@pytest.mark.parametrize(
    ("rates", "chosen", "label"),
    [
        ([0.1, 0.02, 0.06, 0.03, 0.01], 0.03, "optimizer.lr=0.03, in 1 of 5"),
        ([0.3, 0.3, 0.02, 0.02, 0.01], 0.02, "optimizer.lr=0.02, in 2 of 5"),
        ([0.01, 0.02, 0.03, 0.3, 0.3], 0.3, "optimizer.lr=0.3, in 2 of 5"),
    ],
)
def test_folds_that_disagree_give_the_commonest_rate_and_then_the_middle_one(rates, chosen, label):
    folds = [{"data.folds": 5, "data.fold": fold, "optimizer.lr": lr} for fold, lr in enumerate(rates)]
    verdict, _ = verdict_of([trial("ce", settings=each) for each in folds])
    assert verdict.winners["ce"].commonest.values["optimizer.lr"] == chosen
    assert scoreboard(verdict).rows[0][1] == label


def rate(value):
    return {"settings": {"optimizer.lr": value}}


def test_no_verdict_against_a_baseline_that_the_study_shows_to_be_beaten():
    mended = seeds(
        "ce",
        [0.9] * 5,
        start=5,
        val=0.9,
        command=["model=tiny", "loss=ce", "optimizer.lr=0.1", "seed=5"],
        **rate(0.1),
    )
    verdict, text = verdict_of(seeds("ce", CE) + seeds("x", AHEAD) + mended)
    assert "better than" not in text
    assert "higher-scoring setting of ce" in text
    assert warnings(verdict, None)[0].endswith(
        "losslab train -m model=tiny loss=ce optimizer.lr=0.1 seed=0,1,2,3,4 output_dir=."
    )


def test_one_stray_trial_does_not_turn_five_seeds_into_one():
    verdict, text = verdict_of(seeds("ce", CE) + seeds("x", AHEAD) + seeds("x", [0.1], val=0.71, **rate(0.1)))
    assert "x is better than ce" in text
    assert len(verdict.comparisons[0].differences) >= 4
    assert "optimizer.lr=0.1 seed=1,2,3,4" in warnings(verdict, None)[0]


@pytest.mark.parametrize(("best", "end"), [(1, "lowest"), (2, None), (3, "highest")])
def test_a_winning_rate_at_the_edge_is_named(best, end):
    verdict, _ = verdict_of(
        [trial("ce", val=0.9 - abs(each - best) / 10, **rate(each)) for each in (1, 2, 3)]
    )
    assert [f"was the {end} that" in line for line in warnings(verdict, None)] == [True] * bool(end)
