import csv
import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from PIL import Image

from losslab.errors import UserError
from losslab.phrases import printable
from losslab.report.command import write_report
from tests.report.synthetic import beta, result, write_trial

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["<img src=x>", r"$\frac{a$", "=1+1", "a|b & 50%", "猫 قطة बिल्ली", "007", "tab\t\x01\udcff"]
LOSS = "_<b>$x^$</b>|损失"


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A tuned, imbalanced and unfinished study, with awkward names throughout."""
    folder = tmp_path_factory.mktemp("<i>study")

    def write(*args, settings=None, **kwargs):
        settings = {"data.name": "../<u>", **(settings or {})}
        counts = [700, 600, 100, 90, 80, 9, 8]
        write_trial(
            folder, *args, settings=settings, classes=NAMES, class_counts=counts, name="=<s>", **kwargs
        )

    for b, gamma in ((2, 3), (2, 5), (4, 3)):
        write(LOSS, 0, 0.6, 0.987654, settings={**beta(b), "loss.gamma": gamma})
    for seed, (ce, ours) in enumerate([(0.7, 0.8), (0.6, 0.701), (0.65, 0.749), (0.65, 0.75)]):
        write("ce", seed, 0.7, ce)
        write(LOSS, seed, 0.8, ours, settings={**beta(4), "loss.gamma": 5}, classifier="fitted")
    write("dice", state="failed")
    write("ce", 4, state="running")
    return write_report(folder)


def test_the_page_opens_with_the_verdict(full):
    heading = re.search("<h1>(.*)</h1>", full.page.read_text("utf-8"))[1]
    assert [unescape(re.sub("</?b>", "", heading))] == full.verdicts
    assert full.verdicts[0].startswith(
        f"On test f1, {LOSS} is better than ce (+0.1000, 95% interval +0.0975 to"
    )


def test_the_scoreboard(full):
    (group,) = full.groups
    ours, ce, dice = (dict(zip(group.header, row, strict=True)) for row in group.rows)
    assert group.header[2:6] == ["f1", "f1 sd", "pair_f1", "pair_f1 sd"]
    assert (ours["setting"], ours["seeds"], ours["settings tried"]) == ("beta=4, gamma=5", 4, 4)
    assert (ce["f1"], ce["f1 sd"], ce["training (s)"]) == pytest.approx((0.65, (0.005 / 3) ** 0.5, 11.5))
    assert (dice["f1"], dice["failed"]) == (None, 1)
    assert "fitted on the embeddings" in full.page.read_text("utf-8")


def test_every_table_and_figure_is_a_file_that_the_page_links(full):
    out = full.page.parent
    folder = full.groups[0].heatmap.parent
    assert folder.parent == out
    assert {path.stem for path in folder.glob("*.tex")} == {
        *(
            "comparisons",
            "scoreboard",
            "head-middle-tail",
            "recall",
            "settings",
            "calibration",
            "confusions",
            "imbalance",
        ),
        *("per-class-f1", "per-class-precision", "per-class-recall"),
    }
    assert len(list(folder.glob("*.png"))) == len(list(folder.glob("*.svg"))) == 8
    links = {one.get("href", "#") for tag, one in elements(full.page.read_text("utf-8")) if tag == "a"}
    files = {out / link for link in links if not link.startswith("#")}
    assert files == {*folder.iterdir(), *out.glob("unfinished.*")}
    with Image.open(full.groups[0].heatmap) as image:
        assert image.format == "PNG"


def test_test_scores_of_settings_that_lost_appear_nowhere(full):
    for path in full.page.parent.rglob("*.csv"):
        assert "0.9876" not in path.read_text("utf-8")


def test_names_stay_text_and_the_page_loads_nothing(full):
    page = full.page.read_text("utf-8")
    found = elements(page)
    assert not {"script", "i", "u", "s", "here"} & {tag for tag, _ in found}
    assert all(one["src"].startswith("data:image/svg+xml;") for _, one in found if "src" in one)
    assert all(f"<td>{printable(name)}</td>" in unescape(page) for name in (*NAMES, LOSS))

    folder = full.groups[0].heatmap.parent
    assert [row["class"] for row in rows(folder / "per-class-f1.csv")][:6] == [
        *NAMES[:2],
        "'=1+1",
        *NAMES[3:6],
    ]
    drawn = "\n".join(
        text for svg in folder.glob("*.svg") for text in ElementTree.parse(svg).getroot().itertext()
    )
    assert all(name in drawn for name in (*NAMES[:6], LOSS))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_every_figure_of_the_page_alone(full, tmp_path):
    probe = (
        "<script>onload = () => document.title = 'shown ' + "
        "[...document.images].filter(image => image.naturalWidth).length + ', overflow ' + "
        "(document.documentElement.scrollWidth > innerWidth)</script>"
    )
    page = full.page.read_text("utf-8").replace("<head>", f"<head>{probe}")
    (tmp_path / "moved.html").write_text(page, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=500,900 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        f"{tmp_path.as_uri()}/moved.html",
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    assert b"<title>shown 8, overflow false</title>" in dom


@pytest.mark.parametrize("counts", [[50] * 1000, list(range(1000, 0, -1))], ids=["balanced", "long-tailed"])
def test_one_trial_of_a_thousand_classes(tmp_path, counts):
    trial = write_trial(tmp_path, "ce", classes=[f"n{i}" for i in range(1000)], class_counts=counts, epochs=1)
    report = write_report(trial)
    folder = report.page.parent / report.groups[0].slug
    assert report.verdicts == ["No verdict: only ce has a result, and a comparison needs a second loss."]
    assert report.groups[0].heatmap is None
    assert len(rows(folder / "per-class-f1.csv")) == 1000
    assert (folder / "head-middle-tail.csv").exists() == (counts[-1] == 1)
    assert report.page.stat().st_size < 2e6


@pytest.mark.parametrize("state", ["running", "interrupted", "stopped", "failed"])
def test_no_finished_trial(tmp_path, state):
    write_trial(tmp_path, "ce", state=state)
    assert write_report(tmp_path).verdicts == ["No verdict: no trial has finished."]
    assert [row["state"] for row in rows(tmp_path / "report/unfinished.csv")] == [state]


def test_undefined_scores_and_lost_files(tmp_path):
    folders = [write_trial(tmp_path, loss, seed) for loss in ("ce", "x") for seed in (0, 1)]
    for folder in folders:
        content = json.loads((folder / "result.json").read_text())
        content["val"]["nmi"] = content["test"]["nmi"] = content["test"]["f1"] = None
        (folder / "result.json").write_text(json.dumps(content))
        (folder / "history.csv").write_text("epoch,val_f1\n1,oops\n")
        (folder / "details.json").unlink()
    assert "validation nmi" in write_report(tmp_path, metric="nmi").verdicts[0]
    report = write_report(tmp_path)
    assert "cannot tell" in report.verdicts[0]
    assert set(report.unreadable) == {f / name for f in folders for name in ("history.csv", "details.json")}


@pytest.mark.usefixtures("no_figures")
class TestWithoutFigures:
    @pytest.mark.parametrize(
        ("content", "why"),
        [
            (b'{"format": 1, "sta', "Unterminated"),
            (b"\x80\x81\x82\x83", "decode"),
            (b"[]", "format is None"),
            (json.dumps({**result("x"), "format": 99}).encode(), "upgrade losslab"),
            (json.dumps({**result("x"), "test": None}).encode(), "no scores"),
            (json.dumps({**result("x"), "settings": {}}).encode(), "name no loss"),
            (json.dumps(result("x", test=float("nan"))).encode(), "finite"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_bad_result_is_named_and_costs_only_itself(self, tmp_path, content, why):
        write_trial(tmp_path, "ce")
        bad = write_trial(tmp_path, "x") / "result.json"
        bad.write_bytes(content)
        report = write_report(tmp_path)
        assert [row[0] for row in report.groups[0].rows] == ["ce"]
        assert why in report.unreadable[bad]
        assert "1 file could not be read" in report.verdicts[-1]
        assert f"{bad.parent.name}/result.json" in report.page.read_text("utf-8")

    def test_planned_trials_are_missing_once_and_hidden_folders_are_no_trials(self, tmp_path):
        done = write_trial(tmp_path, "ce")
        write_trial(tmp_path, "hidden", name=".rerun")
        plan = [{"folder": done.name, **result("ce")}, {"folder": "x-0", **result("x")}]
        (tmp_path / ".plans").mkdir()
        for name in "ab":
            (tmp_path / f".plans/{name}.json").write_text(json.dumps({"format": 1, "trials": plan}))
        assert [row[0] for row in write_report(tmp_path).groups[0].rows] == ["ce", "x"]
        listed = rows(tmp_path / "report/unfinished.csv")
        assert [(row["trial"], row["state"]) for row in listed] == [("x-0", "missing")]

    def test_another_baseline_metric_and_folder(self, tmp_path):
        study, out = tmp_path / "study", tmp_path / "out"
        for seed in range(3):
            write_trial(study, "a", seed, test=0.5)
            write_trial(study, "b", seed, test=0.6 + seed / 1000)
        assert "the baseline ce has no result" in write_report(study, out=out).verdicts[0]
        report = write_report(study, baseline="a", metric="ece", out=out)
        assert report.verdicts[0].startswith("On test ece, b is better than a (-0.1010")
        assert report.page == out / "index.html"
        assert not (study / "report").exists()

    def test_groups_get_a_verdict_each_and_never_borrow_a_baseline(self, tmp_path):
        for seed in range(3):
            write_trial(tmp_path, "ce", seed, test=0.1)
            write_trial(tmp_path, "x", seed, test=0.9, identity={"precision": "bf16"})
        assert sorted(line.split(" has ")[0] for line in write_report(tmp_path).verdicts) == [
            "synthetic, resnet18, 3 epochs, precision=bf16: No verdict: only x",
            "synthetic, resnet18, 3 epochs, precision=fp32: No verdict: only ce",
        ]

    def test_a_second_report_removes_its_own_stale_files_and_no_others(self, tmp_path):
        write_trial(tmp_path, "ce")
        gone = write_trial(tmp_path, "x", state="failed", identity={"code": "old"})
        out = write_report(tmp_path).page.parent
        (out / "notes.md").write_text("mine")
        shutil.rmtree(gone)
        (group,) = write_report(tmp_path).groups
        assert {path.name for path in out.glob("[!.]*")} == {
            "index.html",
            "verdict.txt",
            "notes.md",
            group.slug,
        }

    def test_bad_arguments_say_what_would_be_right(self, tmp_path):
        study = write_trial(tmp_path / "study", "dice").parent
        (tmp_path / "file").touch()
        for folder, arguments, message in [
            (tmp_path / "absent", {}, "absent is not a folder"),
            (tmp_path, {}, f"holds no trials. Try {study}"),
            (study, {"metric": "auc"}, "metric=auc .* accuracy, f1"),
            (study, {"baseline": "dise"}, "baseline=dise .* Choose dice"),
            (study, {"out": tmp_path / "file"}, "Cannot write"),
        ]:
            with pytest.raises(UserError, match=message):
                write_report(folder, **arguments)
