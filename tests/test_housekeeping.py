import re

import pytest

from losslab import cli
from losslab.storage.locks import locked
from tests.running import attempt, train

RATES = (1e-5, 1e-2)


@pytest.fixture
def study(tmp_path):
    """Two losses at a bad and a good rate, one setting that halving dropped, and a loss that is not done."""
    folder = tmp_path / "outputs" / "study"
    found = {
        (loss, rate): train(folder, f"loss={loss}", f"optimizer.lr={rate}")
        for loss in ("ce", "dice")
        for rate in RATES
    }
    found["stopped"] = train(folder, "loss=ce", "optimizer.lr=1e-6", until=1)
    found["failed"] = attempt(folder, "loss=unruly", "loss.trick=diverge")
    return folder, found


def files(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("[!.]*/*")
        if path.is_file() and ".locks" not in path.parts
    }


def test_list_shows_each_trials_state_score_and_size(study, capsys):
    folder, found = study
    assert cli.run(["list", str(folder.parent)]) == 0
    shown, best = capsys.readouterr().out, found["ce", 1e-2]
    size = sum(path.stat().st_size for path in best.folder.iterdir()) / 1000
    assert re.search(
        rf"{best.folder.name} +finished, winner +4/4 +f1 {best.val['f1']:.4f} +{size:.1f} kB", shown
    )
    assert (shown.count("winner"), shown.count("stopped"), shown.count("failed")) == (2, 1, 1)


def test_prune_only_lists_until_told_and_then_removes_losers_weights_alone(study, capsys):
    folder, found = study
    before, busy = files(folder), found["dice", 1e-5].folder
    losers = {found["ce", 1e-5].folder / "model.safetensors", found["stopped"].folder / "last.ckpt"}
    assert cli.run(["prune", str(folder)]) == 0
    assert "Add --yes to remove these 3 files" in capsys.readouterr().out
    assert files(folder) == before
    with locked(busy):
        assert cli.run(["prune", str(folder), "--yes"]) == 0
    assert files(folder) == {path: content for path, content in before.items() if path not in losers}

    assert attempt(folder, "loss=ce", "optimizer.lr=1e-5").state == "reused"
    assert cli.run(["predict", str(found["ce", 1e-5].folder), __file__]) == 1
    assert "pruned" in capsys.readouterr().err
    assert train(folder, "loss=ce", "optimizer.lr=1e-6").state == "finished"
