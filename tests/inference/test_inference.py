import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

from losslab import cli
from losslab.errors import UserError
from losslab.inference import Predictor
from losslab.trials.build import build_data
from tests.running import config, rows, train

CLASSES = ("=1+1", "007", "猫")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Real images, as class folders of files in mixed sizes and formats."""
    root, test = (
        tmp_path_factory.mktemp("photos"),
        build_data(config("unused", "data.max_eval=400")["data"])[0].test,
    )
    for row, label in enumerate(test.labels):
        if label < len(CLASSES):
            (root / CLASSES[label]).mkdir(exist_ok=True)
            image = Image.fromarray(test.read([row])[0, :, :, 0]).resize((90 + row, 100))
            image.save(root / CLASSES[label] / f"{row}.{'jpg' if row % 2 else 'png'}")
    return root


@pytest.fixture(scope="module")
def trial(photos, tmp_path_factory):
    data = (
        "data=folder",
        f"data.root={photos}",
        "data.image_size=72",
        "data.fraction=1",
        "data.batch_size=16",
    )
    return train(
        tmp_path_factory.mktemp("out"), "model=resnet32", "loss=ldam", *data, "trainer.precision=bf16"
    )


@pytest.fixture
def moved(trial, tmp_path):
    return shutil.copy(trial.folder / "model.safetensors", tmp_path / "anywhere.bin")


def run(*arguments):
    return cli.run([str(each) for each in arguments])


def test_predicting_the_test_images_gives_the_trials_own_predictions(trial, photos, moved, tmp_path):
    own = rows(trial.folder / "predictions.csv")
    files = [photos / row["id"].removeprefix("'") for row in own]
    assert run("predict", moved, *files, "--out", tmp_path / "p.csv") == 0
    ours = rows(tmp_path / "p.csv")
    assert [row["predicted"] for row in ours] == [row["predicted"] for row in own]
    confidences = [[float(row["confidence"]) for row in table] for table in (ours, own)]
    assert confidences[0] == pytest.approx(confidences[1], abs=1.1e-4)
    assert {row["label"] for row in own} == {"'=1+1", "007", "猫"}


def test_unreadable_files_are_named_and_the_rest_predicted(photos, moved, tmp_path, capsys):
    shutil.copytree(photos / "007", tmp_path / "new")
    (tmp_path / "new" / "0 broken.jpg").write_bytes(b"not an image")
    outputs = ("--out", tmp_path / "p.csv", "--embeddings", tmp_path / "e.npy", "--top-k", 3)
    assert run("predict", moved, tmp_path / "new", *outputs) == 1
    assert "0 broken.jpg" in capsys.readouterr().err
    table = rows(tmp_path / "p.csv")
    assert len(table) == len(list((photos / "007").iterdir()))
    for row in table:
        confidences = [float(row[key]) for key in ("confidence", "confidence_2", "confidence_3")]
        assert confidences == sorted(confidences, reverse=True)
        assert sum(confidences) == pytest.approx(1, abs=2e-4)
        assert {row[key] for key in ("predicted", "predicted_2", "predicted_3")} == {"'=1+1", "007", "猫"}
    predictions = Predictor.load(moved).predict([Image.open(row["id"]) for row in table])
    np.testing.assert_allclose(
        np.load(tmp_path / "e.npy"), [each.embedding for each in predictions], atol=1e-5
    )
    with pytest.raises(UserError, match="0 broken"):
        Predictor.load(moved).predict(tmp_path / "new" / "0 broken.jpg")


@pytest.mark.parametrize("how", ["", "data=folder data.root={photos}"])
def test_eval_repeats_the_trials_scores_and_never_scores_its_training_images(how, trial, photos, tmp_path):
    assert run("eval", trial.folder, *how.format(photos=photos).split(), "--out", tmp_path) == 0
    assert json.loads((tmp_path / "scores.json").read_text())["test"] == trial.test
    assert rows(tmp_path / "predictions.csv") == rows(trial.folder / "predictions.csv")


def test_eval_follows_moved_data_but_refuses_changed_data(trial, photos, moved, tmp_path, capsys):
    shutil.copytree(photos, tmp_path / "copy")
    assert run("eval", moved, f"data.root={tmp_path / 'copy'}") == 0
    assert f"{trial.test['nll']:.4f}" in capsys.readouterr().out
    assert run("eval", moved, f"data.root={tmp_path / 'copy'}", "data.split_seed=1") == 1
    assert "could hold training images" in capsys.readouterr().err


def test_eval_scores_other_images_by_the_models_own_class_map(photos, moved, tmp_path, capsys):
    (tmp_path / "other" / "猫").mkdir(parents=True)
    for file in (photos / "猫").iterdir():
        ImageOps.mirror(Image.open(file)).save(tmp_path / "other" / "猫" / file.name)
    assert (
        run("eval", moved, "data=folder", f"data.root={tmp_path / 'other'}", "--out", tmp_path / "out") == 0
    )
    predictions = Predictor.load(moved).predict(sorted((tmp_path / "other" / "猫").iterdir()))
    accuracy = json.loads((tmp_path / "out" / "scores.json").read_text())["test"]["accuracy"]
    assert accuracy == pytest.approx(np.mean([each.label == "猫" for each in predictions]))
    assert run("eval", moved, "data=fashion_sample") == 1
    assert "classes that the model lacks" in capsys.readouterr().err


def test_the_onnx_model_agrees_at_any_batch_size(photos, moved, tmp_path, capfd):
    assert run("export", moved, "--out", tmp_path / "model.onnx") == 0
    assert capfd.readouterr().err == ""
    session, predictor = onnxruntime.InferenceSession(tmp_path / "model.onnx"), Predictor.load(moved)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == predictor.classes
    assert json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])["fit"] == "stretch"
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    for count in (1, 7):
        files = sorted((photos / "007").iterdir())[:count]
        (theirs,) = session.run(
            ["probabilities"], {"images": np.stack([predictor.preprocessing.load(f) for f in files])}
        )
        np.testing.assert_allclose(
            theirs, [each.probabilities for each in predictor.predict(files)], atol=1e-4
        )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("predict {trial} {photos} --out {trial}/predictions.csv", "own files"),
        ("export {trial} --out {trial}/model.safetensors", "own files"),
        ("eval {trial} --out {trial}", "own files"),
        ("eval {trial} loss=ce", "data settings alone"),
        ("predict {trial} {photos} --top-k 4", "--top-k 4"),
        ("predict {trial} {photos} --device cuda:63", "cuda:63"),
        ("predict {trial} {photos} --out {photos}/007/a.png", ".csv"),
        ("predict {trial} {photos}/nowhere", "does not exist"),
        ("predict {photos} {photos}", "finished trial"),
        ("predict {trial}/history.csv {photos}", "not a safetensors file"),
    ],
)
def test_mistakes_are_named_and_cost_nothing(arguments, words, trial, photos, capsys):
    before = {file: file.read_bytes() for file in trial.folder.iterdir()}
    assert run(*arguments.format(trial=trial.folder, photos=photos).split()) == 1
    assert words in capsys.readouterr().err
    assert {file: file.read_bytes() for file in trial.folder.iterdir()} == before


def test_eval_knows_the_training_images_wherever_they_lie(
    trial, photos, moved, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos, "copy")
    for file in Path("copy").glob("*/*"):
        file.rename(file.with_name(f"renamed {file.name[::-1]}{file.suffix}"))
    assert run("eval", moved, "data=folder", "data.root=copy", "--out", "whole") == 0
    scores = json.loads(Path("whole/scores.json").read_text())
    assert scores["samples"] == trial.samples["test"]
    assert scores["test"]["nll"] == pytest.approx(trial.test["nll"], abs=1e-5)

    tested = [row["id"] for row in rows(trial.folder / "predictions.csv") if row["label"] == "007"]
    shutil.copytree(photos / "007", "part/007")
    assert run("eval", moved, "data=folder", "data.root=part", "--out", "some") == 0
    assert sorted(row["id"].removeprefix("part/") for row in rows(Path("some/predictions.csv"))) == sorted(
        tested
    )
    assert "trained or validated" in capsys.readouterr().out
    for name in tested:
        Path("part", name).unlink()
    assert run("eval", moved, "data=folder", "data.root=part") == 1
    assert "none can test it" in capsys.readouterr().err


def test_eval_finds_a_relative_root_from_any_directory(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(photos.parent)
    data = ("data=folder", f"data.root={photos.name}", "data.image_size=16", "data.fraction=1")
    trial = train(tmp_path, "model=resnet32", "trainer.max_epochs=1", *data)
    monkeypatch.chdir(tmp_path)
    assert run("eval", trial.folder) == 0
    assert f"{trial.test['nll']:.4f}" in capsys.readouterr().out


def test_no_command_writes_over_another_trials_record(trial, photos, tmp_path, capsys):
    other = train(tmp_path).folder
    before = {file: file.read_bytes() for file in other.iterdir()}
    assert run("eval", trial.folder, "--out", other) == 1
    assert run("predict", trial.folder, photos, "--out", other / "history.csv") == 1
    assert capsys.readouterr().err.count("a trial's own files") == 2
    assert {file: file.read_bytes() for file in other.iterdir()} == before


def test_predict_names_the_files_that_it_passes_over(photos, moved, tmp_path, capsys):
    shutil.copytree(photos / "007", tmp_path / "new")
    for name, status in (("notes.txt", 0), ("scan.dcm", 1)):
        (tmp_path / "new" / name).touch()
        assert run("predict", moved, tmp_path / "new", "--out", tmp_path / "p.csv") == status
        assert name in capsys.readouterr().err


@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_a_strips_end_and_its_range_reach_training_and_prediction(fit, tmp_path, monkeypatch):
    monkeypatch.setattr("losslab.report.command.MAX_ILLUSTRATED_GROUPS", 0)
    rng = np.random.default_rng(0)
    for index in range(60):
        strip = rng.integers(29_000, 29_100, (16, 80)).astype(np.uint16)
        strip[:, 4:16] += np.uint16(150 * (index % 2))
        (tmp_path / "strips" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(strip).save(tmp_path / "strips" / "ab"[index % 2] / f"{index}.png")
    data = (
        "data=folder",
        f"data.root={tmp_path / 'strips'}",
        "data.image_size=28",
        "data.fraction=1",
        f"data.fit={fit}",
    )
    trial = train(tmp_path / "out", "model=resnet32", "data.batch_size=8", "data.crop_padding=0", *data)
    predictor = Predictor.load(trial.folder)
    assert [each.label for each in predictor.predict(sorted(tmp_path.glob("strips/*/*")))] == ["a"] * 30 + [
        "b"
    ] * 30
    assert (predictor.card.preprocessing["fit"], predictor.card.preprocessing["value_range"]) == (
        fit,
        [29_000, 29_249],
    )
    assert run("eval", trial.folder) == run("report", tmp_path / "out") == 0
    assert "strips, resnet32" in (tmp_path / "out" / "report" / "index.html").read_text()
