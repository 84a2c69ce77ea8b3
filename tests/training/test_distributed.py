import os
import subprocess
import sys

import torch

from tests.running import ROOT, assert_same_trial, ended, here, results, rows, start, wait_for
from tests.training import ranks


def run_ranks(size, folder):
    shared = os.environ | {"WORLD_SIZE": str(size), "GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.training.ranks", folder],
            env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            cwd=ROOT,
        )
        for rank in range(size)
    ]
    assert [process.wait(300) for process in processes] == [0] * size
    found = [torch.load(folder / f"{rank}.pt") for rank in range(size)]
    assert [each.pop("scores") for each in found] == [ranks.scores()] * size
    every_image = [image.tobytes() for image in ranks.parts()[2].dataset.train.read(slice(None))]
    assert sorted(image for each in found for image in each.pop("images")) == sorted(every_image)
    return found


def test_two_processes_train_and_score_as_one_with_every_loss_and_model(tmp_path):
    first, second = run_ranks(2, tmp_path)
    assert first.keys() == ranks.LOSSES.keys() | ranks.MODELS.keys()
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    alone = {name: ranks.weights(overrides) for name, overrides in ranks.LOSSES.items()}
    torch.testing.assert_close({name: first[name] for name in alone}, alone, atol=1e-5, rtol=1e-3)


def test_three_processes_use_every_image_once_and_score_as_one(tmp_path):
    assert run_ranks(3, tmp_path) == [{}] * 3


def test_ddp_in_a_sweep_scores_every_image_once_and_resumes_exactly(tmp_path, capfd):
    waiting = tmp_path / "waiting"
    process = start(
        tmp_path / "a", "loss=unruly", "trainer.devices=2", env={"TRICK": "wait", "WAITING": str(waiting)}
    )
    wait_for(waiting, process)
    process.terminate()
    assert ended(process).returncode == 143
    assert [(each["status"], each["epochs"]) for each in results(tmp_path / "a").values()] == [
        ("interrupted", 2)
    ]
    resumed = here(capfd, tmp_path / "a", "loss=unruly", "trainer.devices=2")
    assert (resumed.returncode, resumed.stderr) == (0, "")

    swept = here(capfd, tmp_path / "b", "loss=unruly", "trainer.devices=2,1", "-m")
    assert swept.returncode == 0, swept.stderr
    assert len(results(tmp_path / "b")) == 2
    test_ids = ranks.parts()[2].dataset.test.ids
    for folder, result in results(tmp_path / "b").items():
        assert result["samples"] == {"train": 300, "val": 101, "test": 101}
        assert [row["id"] for row in rows(folder / "predictions.csv")] == test_ids
    (folder,) = results(tmp_path / "a")
    assert_same_trial(folder, tmp_path / "b" / folder.name)
