"""Real small studies, from the command line to the report."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import losslab
from losslab import cli
from losslab.data.fashion import fashion_sample
from losslab.report.command import write_report
from tests.running import OWN, results, rows, small

pytestmark = pytest.mark.usefixtures("no_workers", "no_figures")
QUICK = ("optimizer.lr=0.01", "trainer.max_epochs=3")


def sweep(folder, *overrides):
    return losslab.train(small(f"output_dir={folder}", *QUICK, *overrides), multirun=True, config_dir=OWN)


def test_folds_test_every_image_once_pick_their_own_settings_and_find_planted_labels(tmp_path):
    sample, names = fashion_sample(), {1: "trouser", 7: "<sneaker>", 8: "bag"}
    chosen = np.concatenate([np.flatnonzero(sample.labels == label)[:50] for label in names])
    planted = {}
    for row in chosen.tolist():
        label = names[sample.labels[row]]
        if row in chosen[::25]:
            label = planted[f"{row}.png"] = next(name for name in names.values() if name != label)
        (tmp_path / "photos" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.pixels[row, ..., 0]).save(tmp_path / "photos" / label / f"{row}.png")
    data = (
        "data=folder",
        f"data.root={tmp_path / 'photos'}",
        "data.image_size=28",
        "data.fraction=1",
        "data.batch_size=16",
    )
    study = sweep(
        tmp_path / "study",
        *data,
        "data.folds=3",
        "loss=ce,focal",
        "optimizer.lr=0.01,1e-9",
        "sweep.winner_seeds=[1,2]",
    )
    assert len(study.trials) == 3 * 2 * (2 + 2)

    report, pooled = write_report(study.folder), []
    for seed in range(3):
        folds = [
            each
            for each in study.trials
            if (each.loss, each.seed, each.settings["optimizer.lr"]) == ("ce", seed, 0.01)
        ]
        answers = [row for each in folds for row in rows(each.folder / "predictions.csv")]
        assert len({row["id"] for row in answers}) == len(answers) == 150
        pooled.append(
            f1_score(
                *zip(*((row["label"], row["predicted"]) for row in answers), strict=True), average="macro"
            )
        )
    (group,) = report.groups
    assert {row[0]: row[2] for row in group.rows}["ce"] == pytest.approx(np.mean(pooled))
    assert group.judged.comparisons[0].covers_images
    suspects = [
        row["id"].partition("/")[2]
        for row in rows(report.page.parent / group.slug / "likely-wrong-labels.csv")
    ]
    assert len(planted.keys() & suspects[:8]) >= 5
    gallery = (report.page.parent / "images.html").read_text(encoding="utf-8")
    assert ("data:image/png" in gallery, "<sneaker>" in gallery) == (True, False)
    assert "data:image/png" not in report.page.read_text(encoding="utf-8")

    shutil.rmtree(tmp_path / "photos")
    assert "the data is gone" in write_report(study.folder).page.read_text(encoding="utf-8")
    assert not (report.page.parent / "images.html").exists()


def test_any_key_is_compared_and_the_images_come_without_torch(tmp_path, capsys):
    sweep(tmp_path, "loss=ce", "data.cutout=0,27", "seed=0,1,2,3", "data.max_eval=1000")
    code = (
        "import sys; from losslab import cli; from losslab.report import command; "
        "command.MAX_ILLUSTRATED_GROUPS = 0;cli.run(['report', sys.argv[1], '--columns', 'mcc,auroc']); "
        "assert 'torch' not in sys.modules"
    )
    assert "data.cutout=27 is worse than data.cutout=0" in subprocess.check_output(
        [sys.executable, "-c", code, tmp_path], text=True
    )
    assert (tmp_path / "report" / "images.html").read_text(encoding="utf-8").count("<img") > 60
    assert re.search(
        r"cutout=0 \| \*\*[^|]*\| \*\*", next(tmp_path.glob("report/*/paper.md")).read_text(encoding="utf-8")
    )
    assert (
        cli.run(["report", str(tmp_path), "--compare", "data.cutout", "--baseline", "27", "--metric", "mcc"])
        == 0
    )
    assert "On test mcc, data.cutout=0 is better than data.cutout=27" in capsys.readouterr().out
    assert cli.run(["report", str(tmp_path), "--compare", "data.cutou"]) == 1
    assert "These vary: data.cutout" in capsys.readouterr().err


def test_at_no_rate_an_embedding_loss_does_not_win_by_its_fitted_classifier(tmp_path):
    sweep(tmp_path, "loss=ce,triplet", "optimizer.lr=1e-12", "seed=0,1")
    assert write_report(tmp_path).verdicts[0].startswith("triplet and ce did not learn. ")


@pytest.mark.parametrize(
    "search",
    [
        ("sweep.search=bracket", "optimizer.lr=1e-4"),
        ("sweep.search=optuna", "optimizer.lr=tag(log,interval(1e-4,1e-1))", "loss.gamma=choice(1,2)"),
    ],
)
def test_a_search_gives_each_loss_its_tries_and_the_same_command_reuses_them(search, tmp_path):
    overrides = ("loss=ce,focal", "trainer.max_epochs=1", "sweep.trials=5", *search)
    table = sweep(tmp_path, *overrides).table
    assert table.groupby("loss.name").size().tolist() == [5, 5]
    assert table[table.winner]["optimizer.lr"].min() > 1e-3
    before = results(tmp_path)
    sweep(tmp_path, *overrides)
    assert results(tmp_path) == before
