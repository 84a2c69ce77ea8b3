import pytest

from losslab import cli
from losslab.errors import UserError
from losslab.sweeps.plan import plan
from tests.running import composer


def labels(text, multirun=True):
    return [" ".join(point.swept) for point in plan(composer(), text.split(), multirun=multirun)[0]]


def test_each_loss_is_swept_over_its_own_parameters():
    assert labels("loss=ce,modulated_ce,triplet loss.beta=2,4 loss.mining=hard") == [
        "loss=ce",
        "loss=modulated_ce loss.beta=2",
        "loss=modulated_ce loss.beta=4",
        "loss=triplet",
    ]


def test_a_key_that_no_loss_has_is_an_error():
    with pytest.raises(UserError, match=r"loss\.beta is not a setting"):
        labels("loss=ce,triplet loss.beta=2,4")


def test_the_named_grid_is_the_typed_one():
    typed = labels("loss.beta=range(2,17) loss.gamma=3,5,10")
    assert len(set(typed)) == 45
    assert labels("experiment=beta_gamma_grid", multirun=False) == typed
    assert len(labels("+experiment=beta_gamma_grid loss.gamma=3 seed=0,1", multirun=False)) == 30


def test_a_loss_can_have_a_grid_of_its_own_which_the_user_overrules():
    own = "+sweep.per_loss.focal=['loss.gamma=1,2'] loss=ce,focal"
    assert labels(own) == ["loss=ce", "loss=focal loss.gamma=1", "loss=focal loss.gamma=2"]
    assert labels(own + " loss.gamma=3") == ["loss=ce", "loss=focal"]


def test_a_dry_run_prints_the_plan_without_duplicates_and_writes_nothing(tmp_path, capsys):
    arguments = ["model=resnet32", "loss.beta=4,4.0,5", "-m", f"output_dir={tmp_path}", "--dry-run"]
    assert cli.run(["train", *arguments]) == 0
    assert "Plan: 2 trials on fashion_sample" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_bad_cell_stops_the_sweep_before_it_trains(tmp_path, capsys):
    assert cli.run(["train", "-m", "loss.beta=2,-1", f"output_dir={tmp_path}"]) == 1
    assert "loss.beta" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
