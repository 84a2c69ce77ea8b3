"""The searches on made-up scores, where the right answer is known."""

import math
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from losslab.errors import UserError
from losslab.records.groups import group_trials
from losslab.records.ranking import winning_trials
from losslab.records.trial import Epoch
from losslab.sweeps.adaptive import bracket
from losslab.sweeps.search import Contest, Rungs, coordinate, grid, halving
from tests.report.synthetic import trial


def place(setting):
    return setting.values["loss.beta"], setting.values["loss.gamma"]


def field_of(betas, gammas, epochs=20, seeds=(0,), losses=("a",)):
    (group,) = group_trials(
        trial(
            loss,
            seed,
            state="missing",
            settings={"loss.beta": beta, "loss.gamma": gamma, "trainer.max_epochs": epochs},
        )
        for loss in losses
        for beta in betas
        for gamma in gammas
        for seed in seeds
    )
    in_order = [sorted(settings, key=place) for settings in group.contests]
    return [
        Contest(
            each, "f1", epochs, {one: dict(zip(("beta", "gamma"), place(one), strict=True)) for one in each}
        )
        for each in in_order
    ]


class Trainer:
    """The best setting is beta 4, gamma 5."""

    def __init__(self, failing=(), score=lambda beta, gamma: -abs(beta - 4) - abs(gamma - 5) / 10):
        self.epochs, self.failing, self.score = {}, failing, score

    def __call__(self, settings, until):
        for setting in settings:
            for seed, old in setting.trials.items():
                epochs = self.epochs[setting] = until or old.settings["trainer.max_epochs"]
                val = {"f1": self.score(*place(setting))}
                status = "interrupted" if until else "finished"
                if (*place(setting), seed) in self.failing:
                    status, epochs = "failed", 0
                new = replace(old, status=status, stopped=bool(until), val=val, test=val, epochs=epochs)
                new.history = [Epoch(epoch + 1, 0, val) for epoch in range(epochs)]
                setting.trials[seed] = new


@pytest.mark.parametrize("search", [grid, coordinate, halving])
def test_on_a_tie_the_sweep_and_the_report_name_one_winner(search):
    (contest,) = field_of(range(2, 17), (3, 5, 10))
    (winner,) = search([replace(contest, settings=contest.settings[::-1])], Trainer(score=lambda *place: 0.5))
    assert winning_trials(setting.trials[0] for setting in contest.settings) == [winner.trials[0]]


@pytest.mark.parametrize("search", [grid, coordinate, halving])
def test_each_loss_gets_its_best_setting_that_never_failed(search):
    for failing, best in ([], (4, 5)), ([(4, 5, 1)], (4, 3)):
        field = field_of(range(2, 17), (3, 5, 10), seeds=(0, 1), losses="ab")
        assert [place(winner) for winner in search(field, Trainer(failing))] == [best] * 2


def test_the_papers_search_varies_beta_and_then_gamma():
    trainer = Trainer()
    coordinate(field_of(range(2, 17), (3, 5, 10)), trainer)
    assert [place(cell) for cell in trainer.epochs] == [(beta, 3) for beta in range(2, 17)] + [
        (4, 5),
        (4, 10),
    ]


@given(st.integers(3, 20), st.integers(1, 3), st.integers(5, 100), st.sampled_from(["a", "ab"]))
def test_halving_spends_at_most_a_quarter_and_finishes_its_winner(betas, gammas, epochs, losses):
    assume(betas * gammas * (epochs / 4 - 1) >= epochs - 1)
    field, trainer = field_of(range(betas), range(gammas), epochs, losses=losses), Trainer()
    winners = halving(field, trainer)
    assert sum(trainer.epochs.values()) == Rungs.fitting(field).cost <= len(trainer.epochs) * epochs / 4
    assert [trainer.epochs[winner] for winner in winners] == [epochs] * len(losses)


def test_halving_refuses_a_grid_that_it_cannot_make_cheap():
    with pytest.raises(UserError, match=r"sweep\.search=grid"):
        halving(field_of((2, 4), (5,)), Trainer())


@pytest.mark.parametrize("best", [3e-5, 1e-3, 0.05])
def test_the_bracket_steps_outward_and_then_closes_in(best):
    def setting(rate):
        return group_trials([trial("a", state="missing", settings={"optimizer.lr": rate})])[0].contests[0][0]

    def train(settings, until):
        for each in settings:
            each.trials[0] = trial("a", val=1 - abs(math.log(each.values["optimizer.lr"] / best)) / 99)

    def propose(like, overrides):
        return setting(float(overrides[0].removeprefix("optimizer.lr=")))

    contest = Contest([setting(1e-3)], "f1", 1, {}, 8, propose)
    (winner,) = bracket([contest], train)
    rates = sorted(each.values["optimizer.lr"] for each in contest.settings)
    assert len(set(rates)) == 8
    assert rates[0] < winner.values["optimizer.lr"] < rates[-1]
    assert winner.values["optimizer.lr"] == pytest.approx(best, rel=0.4)
