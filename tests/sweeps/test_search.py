"""The searches on made-up scores, where the right answer is known."""

from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from losslab.errors import UserError
from losslab.sweeps.search import Cell, Rungs, contests, coordinate, grid, halving
from losslab.trials.trial import Outcome, Trial


def field_of(betas, gammas, epochs=20, seeds=(0,), losses=("a",)):
    return contests(
        Cell(
            Trial(
                {"select": "f1", "trainer": {"max_epochs": epochs}},
                "",
                Path(),
                {"loss.name": loss, "loss.beta": beta, "loss.gamma": gamma, "seed": seed},
                {"data": ""},
            ),
            (f"loss={loss}", f"loss.beta={beta}", f"loss.gamma={gamma}", f"seed={seed}"),
        )
        for loss in losses
        for beta in betas
        for gamma in gammas
        for seed in seeds
    )


def place(cell):
    return cell.trial.settings["loss.beta"], cell.trial.settings["loss.gamma"]


class Trainer:
    """The best setting is beta 4, gamma 5."""

    def __init__(self, failing=()):
        self.epochs, self.failing = {}, failing

    def __call__(self, cells, until):
        outcomes = {}
        for cell in cells:
            self.epochs[cell] = until or cell.trial.config["trainer"]["max_epochs"]
            beta, gamma = place(cell)
            value = -abs(beta - 4) - abs(gamma - 5) / 10
            history = [{"val_f1": value}] * self.epochs[cell]
            outcome = Outcome("stopped" if until else "finished", None, {"val": {"f1": value}}, history)
            outcomes[cell] = (
                Outcome("failed") if (*place(cell), cell.trial.settings["seed"]) in self.failing else outcome
            )
        return outcomes


@pytest.mark.parametrize("search", [grid, coordinate, halving])
def test_each_loss_gets_its_best_setting_that_never_failed(search):
    field = field_of(range(2, 17), (3, 5, 10), seeds=(0, 1), losses="ab")
    assert [place(winner[0]) for winner in search(field, Trainer())] == [(4, 5)] * 2
    assert [place(winner[0]) for winner in search(field, Trainer(failing=[(4, 5, 1)]))] == [(4, 3)] * 2


def test_the_papers_search_varies_beta_and_then_gamma():
    trainer = Trainer()
    coordinate(field_of(range(2, 17), (3, 5, 10)), trainer)
    assert [place(cell) for cell in trainer.epochs] == [(beta, 3) for beta in range(2, 17)] + [
        (4, 5),
        (4, 10),
    ]


@given(st.integers(3, 40), st.integers(1, 4), st.integers(5, 200), st.sampled_from(["a", "ab"]))
def test_halving_spends_at_most_a_quarter_and_finishes_its_winner(betas, gammas, epochs, losses):
    assume(betas * gammas * (epochs / 4 - 1) >= epochs - 1)
    field, trainer = field_of(range(betas), range(gammas), epochs, losses=losses), Trainer()
    winners = halving(field, trainer)
    assert sum(trainer.epochs.values()) == Rungs.fitting(field).cost <= len(trainer.epochs) * epochs / 4
    assert [trainer.epochs[winner[0]] for winner in winners] == [epochs] * len(losses)


def test_halving_refuses_a_grid_that_it_cannot_make_cheap():
    with pytest.raises(UserError, match=r"sweep\.search=grid"):
        halving(field_of((2, 4), (5,)), Trainer())
