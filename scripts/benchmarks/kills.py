"""Kills a sweep at 20 random moments, then cuts each of its files short in turn, and compares the scores."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

import losslab
from losslab.data.fashion import fashion_sample

TRAIN = Path(__file__).resolve().parents[2] / "train.py"
SWEEP = (
    "model=resnet32 model.stem=standard data=folder data.image_size=28 data.root=photos trainer.threads=1 "
    "loss=ce,triplet"
)
KILLS = 20


def scores(folder):
    return {
        path.parent.name: json.loads(path.read_text())["test"]
        for path in Path(folder).glob("[!.]*/result.json")
    }


def main():
    sample, chance, sweep = (
        fashion_sample(),
        random.Random(0),
        [*SWEEP.split(), "trainer.max_epochs=10", "seed=0,1,2"],
    )
    for row in range(0, len(sample.labels), 20):
        Path("photos", str(sample.labels[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.pixels[row, ..., 0]).save(f"photos/{sample.labels[row]}/{row}.png")
    losslab.train([*sweep, "output_dir=calm"], multirun=True)
    for kill in range(KILLS):
        command = [sys.executable, "-u", TRAIN, "-m", *sweep, "output_dir=killed"]
        process = psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        began = time.time()
        while (
            kill % 5
            and process.poll() is None
            and not any(p.stat().st_mtime > began for p in Path("killed").glob("*/config.yaml"))
        ):
            time.sleep(0.05)  # four kills in five come once training has begun
        time.sleep(chance.uniform(0, 1.5 if kill % 5 else 5))
        assert process.poll() is None, "the sweep ended before all the kills"
        os.killpg(process.pid, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        process.communicate()
    losslab.train([*sweep, "output_dir=killed"], multirun=True)
    verdicts = [f"after {KILLS} kills: {scores('killed') == scores('calm')}"]
    trial = min(Path("killed").glob("ce-*"))
    for path in sorted([*trial.iterdir(), *Path("killed").glob(".plans/*"), *Path("cache").rglob("*")]):
        if path.is_file() and (size := path.stat().st_size):
            os.truncate(path, size // 2)
            losslab.train([*sweep, "output_dir=killed"], multirun=True)
            verdicts.append(f"after cutting {path.name}: {scores('killed') == scores('calm')}")
    print("The scores equal an undisturbed sweep's", *verdicts, sep="\n  ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["LOSSLAB_CACHE"] = f"{scratch}/cache"
        main()
