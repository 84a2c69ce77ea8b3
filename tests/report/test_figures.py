from dataclasses import astuple
from itertools import product

import numpy as np
import pytest

from losslab.records.groups import group_trials
from losslab.records.study import read_study
from losslab.records.trial import Epoch
from losslab.records.verdict import judge
from losslab.report.figures.curves import by_epoch, by_loss, by_setting, slice_along
from losslab.report.figures.differences import differences
from losslab.report.figures.heatmap import heatmaps
from losslab.report.figures.style import drawing
from tests.report.synthetic import seeds, trial, write_trial


def verdict_of(trials):
    return judge(group_trials(trials)[0], "ce", "f1")


def cell(beta, gamma, lr=0.002):
    return {"loss.beta": beta, "loss.gamma": gamma, "optimizer.lr": lr}


def test_the_heat_map_shows_the_losss_own_two_settings_at_their_best_rate():
    trials = [
        trial("x", 0, b / 10 + g / 100 - abs(lr - 2) / 1000, 0.123, settings=cell(b, g, lr))
        for b, g, lr in product((2, 3, 4), (3, 5), (1, 2, 3, 4))
    ]
    trials.append(trial("x", 1, 0.0, settings=cell(4, 5, 2)))
    trials.append(trial("x", 0, 0.99, state="stopped", settings=cell(8, 3)))
    trials.append(trial("x", 0, 0.99, state="failed", settings=cell(8, 5)))
    (chart,) = heatmaps(verdict_of(trials))
    (axes,) = chart.figure.axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("beta", "gamma")
    expected = [[0.23, 0.33, 0.43, np.nan], [0.25, 0.35, 0.45, np.nan]]
    np.testing.assert_allclose(axes.images[0].get_array().filled(np.nan), expected)
    assert axes.patches[0].get_xy() == (1.5, 0.5)
    texts = {text.get_position(): text.get_text() for text in axes.texts}
    assert (texts[3, 0], texts[3, 1], texts[2, 1]) == ("stopped", "failed", "0.450")


def test_one_swept_number_makes_no_heat_map():
    trials = [
        trial("x", settings={"loss.beta": b, "loss.hard": hard}) for b in (1, 2) for hard in (True, False)
    ]
    assert not list(heatmaps(verdict_of(trials)))


def test_curves_follow_each_stage_of_a_search_of_one_setting_after_another(tmp_path):
    for b, g in [(2, 3), (4, 3), (7, 3), (4, 5), (4, 10)]:
        write_trial(tmp_path, "x", 0, 0.9 if (b, g) == (4, 5) else b / 10, settings=cell(b, g))
    study = read_study(tmp_path)
    with drawing():
        for_beta, for_gamma = by_setting(study, verdict_of(study.trials))
    assert (for_beta.note, for_gamma.note) == ("On seed 0, at gamma=3.", "On seed 0, at beta=4.")
    assert [axes.get_title("left") for axes in for_beta.figure.axes] == ["validation f1", "validation nmi"]
    assert [line.get_ydata()[-1] for line in for_beta.figure.axes[0].lines] == pytest.approx([0.2, 0.4, 0.7])


@pytest.mark.parametrize(("peak", "scale"), [("5.0", "linear"), ("4e5", "symlog")])
def test_a_loss_that_blew_up_does_not_flatten_the_others(tmp_path, peak, scale):
    write_trial(tmp_path, "ce")
    history = write_trial(tmp_path, "x") / "history.csv"
    history.write_text(history.read_text().replace("\n2,1.0,", f"\n2,{peak},"))
    study = read_study(tmp_path)
    with drawing():
        chart = by_loss(study, verdict_of(study.trials))
        assert not any("$" in tick.get_text() for tick in chart.figure.axes[-1].get_yticklabels())
    assert [axes.get_yscale() for axes in chart.figure.axes] == ["linear", "linear", scale]


def test_in_a_full_grid_the_curves_pass_through_the_winner():
    grid = [
        trial("x", 0, 0.9 if at == (3, 5) else 0.5, settings=cell(*at)) for at in product((2, 3), (3, 5, 10))
    ]
    settings = slice_along(verdict_of(grid).first_rankings[0], "loss.beta")
    assert [(one.values["loss.beta"], one.values["loss.gamma"]) for one in settings] == [(2, 5), (3, 5)]


def test_curves_skip_undefined_epochs():
    curves = [[0.2, None, 0.4], [0.4, None, None], []]
    histories = [[Epoch(epoch, 0, {"nmi": value}) for epoch, value in enumerate(each, 1)] for each in curves]
    np.testing.assert_allclose(by_epoch(histories, "val_nmi"), [[1, 3], [0.3, 0.4], [0.2, 0.4], [0.4, 0.4]])


def test_the_verdict_figure_draws_the_verdicts_own_numbers():
    verdict = verdict_of(seeds("ce", [0.5, 0.6, 0.7]) + seeds("x", [0.6, 0.71, 0.79]))
    _, mean, dots, bar = differences(verdict, "title").figure.axes[0].lines
    assert list(mean.get_xdata()) == pytest.approx([0.1])
    assert list(dots.get_xdata()) == pytest.approx([0.1, 0.11, 0.09])
    assert tuple(bar.get_xdata()) == astuple(verdict.comparisons[0].interval)[:2]
