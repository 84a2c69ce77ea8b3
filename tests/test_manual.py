"""The manual's examples, run as written on small data."""

import re
import shlex
import sys
from pathlib import Path

import datasets
import nbclient
import nbformat
import numpy as np
import pytest

from losslab import cli
from tests.data.samples import noise, write_images
from tests.running import ROOT, results

BRIEF = ["model=resnet32", "trainer.max_epochs=1", "trainer.accelerator=cpu"]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_python_page_runs_in_a_notebook(tmp_path):
    """Each call gets a little less to do."""
    less = ["data.fraction=0.02", "data.max_eval=50", "trainer.max_epochs=1", "sweep.workers=1"]
    cells = [
        re.sub(r"(train|parts)\(\s*\[", rf"\1([*{less}, ", each) for each in blocks("python.md", "python")
    ]
    checks = "print(len(study.table), study.table['test/f1'].notna().all(), trainer.global_step > 0)"
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, [*cells, checks])])
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[0].text == "6 True True\n"
    assert "[6/6]" in "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert len(results(tmp_path / "outputs" / "study")) == 6


def commands(page, containing):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[2:] for line in lines if containing in line]


def test_every_command_of_the_extending_page_passes_a_dry_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    for block in blocks("extending.md", "(?:python|yaml)"):
        if named := re.match(r"# (mine/\S+)", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block, encoding="utf-8")
    typed = commands("extending.md", "python train.py")
    assert len(typed) > 10
    assert [
        each
        for each in typed
        if cli.run(["train", "--dry-run", "model=resnet32", "data.fraction=0.05", *each])
    ] == []


def test_every_command_for_people_from_a_template_passes_a_dry_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = (ROOT / "docs" / "from-a-template.md").read_text(encoding="utf-8").partition("## Commands")[2]
    typed = [shlex.split(each) for each in re.findall(r"\| `([^`]+)` \|\n", table)]
    assert len(typed) > 10
    brief = ["train", "--dry-run", "model=resnet32", "data.fraction=0.05", "trainer.accelerator=cpu"]
    assert [each for each in typed if cli.run([*brief, *each])] == []


@pytest.mark.parametrize(
    ("containing", "classes"),
    [("ImageFolder", ["cat", "dog"]), ("load_dataset", ["cat", "dog"]), ("data=npz", ["0", "1"])],
)
@pytest.mark.usefixtures("no_workers")
def test_the_datasets_of_the_data_page_train_from_local_files(containing, classes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "hf"))
    write_images(tmp_path / "photos", {"cat": 10, "dog": 10})
    parts = {
        split: (noise(seed, 10, 28, 28), np.arange(10)[:, None] % 2)
        for seed, split in enumerate(["train", "val", "test"])
    }
    np.savez(
        "pathmnist.npz",
        **{
            f"{split}_{key}": part[i]
            for split, part in parts.items()
            for i, key in enumerate(["images", "labels"])
        },
    )
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cat", "dog"]))
    for split, (images, labels) in parts.items():
        table = datasets.Dataset.from_dict({"image": list(images), "label": labels[:, 0].tolist()}, features)
        table.to_parquet(tmp_path / "beans" / "data" / f"{split.replace('val', 'validation')}-0.parquet")
    (typed,) = commands("data.md", containing)
    typed = [each.replace("AI-Lab-Makerere/beans", "beans") for each in typed]
    assert cli.run(["train", *typed, *BRIEF, "data.image_size=28"]) == 0
    (result,) = results(tmp_path / "outputs").values()
    assert (result["status"], result["classes"]) == ("finished", classes)
