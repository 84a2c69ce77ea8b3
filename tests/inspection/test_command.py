import numpy as np
import pytest
from PIL import Image
from torch import nn

from losslab.config.compose import compose_config
from losslab.errors import UserError
from losslab.inspection.command import MAX_SETTINGS, inspect_losses
from losslab.inspection.curves import PROBABILITIES, trace
from losslab.inspection.subject import make_subjects
from losslab.sweeps.plan import expand


class NeedsTwo(nn.Module):
    def forward(self, logits, target):
        return logits[1].sum()


def test_curves_follow_the_closed_form():
    curve, p = trace(*make_subjects([compose_config(["loss=modulated_ce"])])), PROBABILITIES
    factor = (1 - p**4) ** 5 - 20 * p**4 * (1 - p**4) ** 4 * np.log(p)
    np.testing.assert_allclose(curve.values, -((1 - p**4) ** 5) * np.log(p), atol=1e-5)
    np.testing.assert_allclose(curve.pulls, factor * (1 - p), atol=1e-5)


def test_several_settings_share_a_table_and_a_plot(tmp_path, capsys):
    out = tmp_path / "new" / "plot.png"
    assert inspect_losses(expand(["loss.beta=2,4", "seed=0,1"]), out)
    printed = capsys.readouterr().out
    assert printed.count("modulated_ce beta=2") == printed.count("modulated_ce beta=4") == 1
    with Image.open(out) as image:
        assert image.format == "PNG"


def test_a_loss_on_embeddings_has_no_plot(tmp_path, capsys):
    assert inspect_losses([compose_config(["loss=triplet"])], tmp_path / "plot.png")
    assert "No plot" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_failure_is_explained_and_its_name_stays_text(tmp_path, capsys):
    configs = [compose_config([]), compose_config([])]
    configs[0]["loss"] = {"_target_": f"{__name__}.NeedsTwo", "name": "[bold]mine"}
    configs[1]["loss"]["name"] = r"_$\nonsense$"
    assert not inspect_losses(configs, tmp_path / "plot.png")
    assert "[bold]mine, batch of one: IndexError" in capsys.readouterr().out
    assert (tmp_path / "plot.png").is_file()


def test_mistakes_are_refused_up_front(tmp_path):
    config = compose_config([])
    with pytest.raises(UserError, match=r"\.png"):
        inspect_losses([config], tmp_path / "plot.pdf")
    with pytest.raises(UserError, match="too many"):
        inspect_losses([{"loss": {"beta": n}} for n in range(MAX_SETTINGS + 1)], tmp_path / "plot.png")
    with pytest.raises(UserError, match=r"loss\.beta must be"):
        inspect_losses([compose_config(["loss.beta=0"])], tmp_path / "plot.png")
