"""Each command's seconds as a whole process, for each kind of recipe, on a set and on one ten times as large.

    python scripts/benchmarks/commands.py CLASS_FOLDERS --images 1500

The sets are drawn from the folder. The cache starts empty for each recipe and size.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

RECIPES = {
    "sprint": ["experiment=sprint/recipe"],
    "frozen": ["experiment=photos/frozen", "model.input_size=96"],
    "early": ["experiment=photos/early", "model.input_size=96", "trainer.max_epochs=2"],
}


def seconds(*arguments):
    began = time.perf_counter()
    command = [sys.executable, "-c", "from losslab.cli import main; main()", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def commands(recipe, images, work):
    os.environ["LOSSLAB_CACHE"] = str(work / "cache")
    train = ["train", *recipe, "data=folder", f"data.root={images}", "data.image_size=32"]
    train += ["loss=ce", f"output_dir={work / 'study'}"]
    yield "train", seconds(*train)
    (trial,) = (each.parent for each in work.glob("study/*/result.json"))
    yield "another seed", seconds(*train, "seed=1")
    yield "reused", seconds(*train)
    yield "report", seconds("report", work / "study")
    yield "refit", seconds("refit", work / "study")
    yield "eval", seconds("eval", trial)
    yield "predict", seconds("predict", trial, images, "--out", work / "predictions.csv")
    yield "export", seconds("export", trial, "--out", work / "model.onnx")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path)
    parser.add_argument("--images", type=int, default=1500)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    args = parser.parse_args()
    files, found = sorted(args.root.glob("*/*")), defaultdict(lambda: defaultdict(list))
    for count in (args.images, 10 * args.images):
        with tempfile.TemporaryDirectory() as scratch:
            images = Path(scratch, "images")
            for file in random.Random(0).sample(files, count):
                (images / file.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, images / file.parent.name)
            for name in args.recipes:
                for command, took in commands(RECIPES[name], images, Path(scratch, name)):
                    found[command][name].append(f"{took:.1f}")
                    print(count, name, command, f"{took:.1f}", file=sys.stderr, flush=True)
    print("| Command |", " | ".join(args.recipes), "|\n|---|" + "--:|" * len(args.recipes))
    for command, cells in found.items():
        print(f"| {command} |", " | ".join(", ".join(each) for each in cells.values()), "|")


if __name__ == "__main__":
    main()
