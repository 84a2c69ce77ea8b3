"""How long `losslab report` takes on 10 and 1,000 made-up trials, with 10,000 test images each.

The peer is the least that a notebook would do: load every result.json into pandas and average over seeds.
Both run as fresh processes, imports included.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from losslab.records.images import Answers, ImageKeys, Predictions, write_images, write_predictions
from losslab.records.trial import write_config

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.report.synthetic import write_trial

OURS = "from losslab.report.command import write_report; write_report(Path(sys.argv[1]))"
PANDAS = (
    "import json, pandas;"
    "results = [json.loads(path.read_bytes()) for path in Path(sys.argv[1]).glob('*/result.json')];"
    "keys = ['settings.loss.name', 'settings.loss.beta', 'settings.loss.gamma', 'settings.optimizer.lr'];"
    "pandas.json_normalize(results).groupby(keys, dropna=False)['test.f1'].agg(['mean', 'std']).to_html()"
)
LOSSES = ("ce", "focal", "label_smoothing", "dice", "triplet", "margin", "npair", "proxy_nca")
SEEDS, IMAGES = 5, 10_000


def write_answers(trial: Path, data: Path, classes: list[str], accuracy: float, rng) -> None:
    label = np.arange(IMAGES) % len(classes)
    predicted = np.where(rng.random(IMAGES) < accuracy, label, rng.integers(len(classes), size=IMAGES))
    sure, ranks = rng.uniform(0.2, 1, IMAGES).astype(np.float32), (predicted != label).astype(int)
    chances = rng.random((IMAGES, len(classes)), np.float32)
    answers = Answers(label, predicted, ranks, sure, sure, 1 - sure, 1 - sure, predicted, ranks, chances)
    hashes = np.arange(IMAGES, dtype=np.uint64)
    write_images(trial, answers, ImageKeys(np.arange(IMAGES), hashes, hashes[:0], hashes[:0]))
    write_predictions(trial, Predictions.of(answers, [f"test/{row:05d}" for row in range(IMAGES)], classes))
    write_config(trial, {"data": {"_target_": "losslab.data.npz.npz", "name": "npz", "root": str(data)}})


def write_study(folder: Path, trials: int) -> None:
    """Five seeds of 70 epochs: of eight losses, and of a beta x gamma grid at as many rates as it takes."""
    grid = (
        ("modulated_ce", {"loss.beta": beta, "loss.gamma": gamma, "optimizer.lr": step / 1000})
        for step in itertools.count(1)
        for beta, gamma in itertools.product(range(2, 17), (3, 5, 10))
    )
    plain = [(loss, {}) for loss in LOSSES[: trials // SEEDS // 2]]
    rng = np.random.default_rng(0)
    classes = [f"class {index}" for index in range(10)]
    pixels, labels = rng.integers(256, size=(IMAGES, 32, 32, 3), dtype=np.uint8), np.arange(IMAGES) % 10
    data = folder / "images.npz"
    np.savez(data, train_images=pixels[:10], train_labels=labels[:10], test_images=pixels, test_labels=labels)
    for loss, settings in itertools.islice(itertools.chain(plain, grid), trials // SEEDS):
        for seed in range(SEEDS):
            val, test = rng.normal(0.8, 0.01, 2).tolist()
            settings = {**settings, "trainer.max_epochs": 70}
            trial = write_trial(
                folder, loss, seed, val, test, settings=settings, classes=classes, epochs=70, format=2
            )
            write_answers(trial, data, classes, test, rng)


def seconds(code: str, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", f"import sys; from pathlib import Path; {code}", folder], check=True
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 trials, once")
    sizes, repeats = ((10,), 1) if parser.parse_args().quick else ((10, 1000), 3)
    print("| Trials | losslab report (s) | pandas, means only (s) | Figures | Page (MB) |")
    print("|---:|---:|---:|---:|---:|")
    for trials in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_study(folder, trials)
            runs = [(seconds(OURS, folder), seconds(PANDAS, folder)) for _ in range(repeats)]
            ours, peer = map(statistics.median, zip(*runs, strict=True))
            assert (folder / "report" / "images.html").exists()
            figures = len(list(folder.glob("report/*/*.png")))
            page = (folder / "report" / "index.html").stat().st_size / 1e6
            print(f"| {trials:,} | {ours:.1f} | {peer:.1f} | {figures} | {page:.1f} |", flush=True)


if __name__ == "__main__":
    main()
