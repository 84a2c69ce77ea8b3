import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from losslab.records.groups import group_trials
from losslab.records.verdict import judge
from losslab.report.wording import remark, sentence
from scripts.simulate_verdict import Design, false_positives, power
from tests.report.synthetic import beta, seeds, trial

CE = [0.70, 0.75, 0.65, 0.72, 0.68]
AHEAD = [0.751, 0.798, 0.702, 0.770, 0.729]
BEHIND = [0.651, 0.698, 0.602, 0.670, 0.629]


def verdict_of(trials, metric="f1"):
    (group,) = group_trials(trials)
    verdict = judge(group, "ce", metric)
    return verdict, sentence(group, verdict)


def student(ours, theirs, intervals=1):
    return pytest.approx(tuple(ttest_rel(ours, theirs).confidence_interval(1 - 0.05 / intervals)))


@given(st.integers(0, 10_000), st.integers(3, 8), st.integers(1, 4))
def test_intervals_equal_scipys_paired_ones_at_the_corrected_level(draw, n, rivals):
    ce, *others = np.random.default_rng(draw).random((1 + rivals, n))
    trials = seeds("ce", ce) + [one for i, tests in enumerate(others) for one in seeds(str(i), tests)]
    comparisons = verdict_of(trials)[0].comparisons
    assert len(comparisons) == rivals
    for one in comparisons:
        assert one.interval == student(others[int(one.loss)], ce, rivals)


def test_pairing_finds_a_gain_smaller_than_the_spread_over_seeds():
    _, text = verdict_of(seeds("ce", CE) + seeds("x", AHEAD))
    assert text == "On test f1, x is better than ce (+0.0500, 95% interval +0.0480 to +0.0520, 5 seeds)."


@pytest.mark.parametrize("metric", ["f1", "nll"])
def test_better_follows_the_metrics_direction(metric):
    verdict, _ = verdict_of(seeds("ce", CE) + seeds("up", AHEAD) + seeds("down", BEHIND), metric)
    assert [(one.loss, one.finding) for one in verdict.comparisons] == [("up", "better"), ("down", "worse")]


def test_only_seeds_in_common_are_paired():
    (one,) = verdict_of(seeds("ce", CE[:4]) + seeds("x", AHEAD[1:], start=1))[0].comparisons
    assert one.interval == student(AHEAD[1:4], CE[1:4])


@pytest.mark.parametrize(("start", "words"), [(0, "1 seed"), (5, "no usable seed")])
def test_fewer_than_two_seeds_give_no_verdict(start, words):
    verdict, text = verdict_of(seeds("ce", [0.1]) + seeds("x", [0.9], start=start))
    assert verdict.comparisons[0].interval is None
    assert text == f"On test f1, we cannot tell with {words} whether x differs from ce."


@pytest.mark.parametrize("gain", [0, 0.0001])
def test_seeds_that_agree_exactly_do_not_prove_a_one_image_gain(gain):
    (one,) = verdict_of(seeds("ce", [0.5] * 3) + seeds("x", [0.5 + gain] * 3))[0].comparisons
    assert one.finding == "cannot tell"


@pytest.mark.parametrize("tuned", ["x", "ce"])
def test_the_seed_that_chose_either_winner_is_set_aside(tuned):
    grid = [trial(tuned, 0, 0.1, 0.99, settings=beta(b)) for b in range(44)]
    verdict, _ = verdict_of(grid + seeds("ce", CE) + seeds("x", AHEAD))
    (one,) = verdict.comparisons
    assert one.interval == student(AHEAD[1:], CE[1:])
    assert remark(one, verdict) == "without seed 0, which chose the settings"


def test_without_further_seeds_the_interval_pays_for_every_pair_of_settings():
    losers = [("x", 1), ("x", 2), ("ce", 1)]
    grid = [one for loss, b in losers for one in seeds(loss, [0.99] * 5, val=0.1, settings=beta(b))]
    (one,) = verdict_of(grid + seeds("ce", CE) + seeds("x", AHEAD))[0].comparisons
    assert one.interval == student(AHEAD, CE, 3 * 2)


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
