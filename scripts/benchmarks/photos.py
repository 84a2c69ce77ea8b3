"""Which published backbone and which `photos/` recipe give the most F1 for their time, on one set of images.

    python scripts/benchmarks/photos.py data=folder data.root=PHOTOS --recipes frozen early

Each pair is one cross-validated sweep of `ce`, as a whole process. The images are decoded beforehand, and
no frozen layers' output is cached yet. Overrides are train.py's.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import losslab
from losslab.records.groups import group_trials
from losslab.records.verdict import judge

TRAIN = Path(__file__).resolve().parents[2] / "train.py"
MODELS = ("efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k", "resnet18.a1_in1k", "resnet18.tv_in1k")


def processor_seconds(overrides):
    before = os.times()
    subprocess.run([sys.executable, TRAIN, "-m", *overrides], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="+")
    parser.add_argument("--recipes", nargs="+", default=["frozen", "early", "full"])
    parser.add_argument("--models", nargs="+", default=MODELS, help="timm's names")
    parser.add_argument("--folds", type=int, default=4)
    args = parser.parse_intermixed_args()
    print("| Recipe | Backbone | Macro-F1 | Processor seconds, all folds | Seconds in one trial's epochs |")
    print("|---|---|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LOSSLAB_CACHE"] = f"{scratch}/cache"
        for recipe in args.recipes:
            for model in args.models:
                folder = Path(scratch, recipe, model)
                overrides = [f"experiment=photos/{recipe}", "model=timm", f"model.name={model}", "loss=ce"]
                overrides += [f"data.folds={args.folds}", f"output_dir={folder}", *args.overrides]
                processor_seconds([*overrides, "--dry-run"])
                seconds = processor_seconds(overrides)
                trials = losslab.load(folder).trials
                score, _ = judge(group_trials(trials)[0], "ce", "f1").score("ce")
                epochs = statistics.median(
                    each.timings["train"] + each.timings["validation"] for each in trials
                )
                print(f"| {recipe} | {model} | {score:.3f} | {seconds:.0f} | {epochs:.1f} |", flush=True)
                shutil.rmtree(f"{scratch}/cache/activations", ignore_errors=True)


if __name__ == "__main__":
    main()
