"""Time to accuracy on CIFAR-10: sprintnet beside tuned Lightning, and beside any script.

    python scripts/benchmarks/accuracy.py data.root=CIFAR10 --ours "" trainer.precision=fp32 \\
        --lightning "model=resnet32 trainer.max_epochs=30" --script "airbench.py --seed {seed}"

Each contender runs as a whole process, in turn, once for each seed. A script's last line of output is its
test accuracy, from 0 to 1, and the seconds that it trained for.
"""

import argparse
import json
import math
import os
import shlex
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from training import HERE, timed

import losslab
from losslab.allocator import KEEP_FREED_MEMORY
from losslab.config.compose import compose_config
from losslab.trials.identity import identify


def ours(words, shared, seed, folder):
    command = [HERE.parents[1] / "train.py", "experiment=sprint/cifar10", *shared, *words, f"seed={seed}"]
    whole, _ = timed(command, folder, os.environ, math.inf)
    (trial,) = losslab.load(folder / "outputs").trials
    return trial.test["accuracy"], trial.timings["train"], whole


def lightning(words, shared, seed, folder):
    recipe = compose_config(["data=cifar10", "loss=ce", *shared, *words, f"seed={seed}"])
    recipe["bf16"] = identify(recipe).identity["precision"] == "bf16"
    (folder / "recipe.json").write_text(json.dumps(recipe))
    command = [HERE / "lightning_peer.py", "recipe=recipe.json", "out=out.json", "tuned=true"]
    whole, _ = timed(command, folder, os.environ | KEEP_FREED_MEMORY, math.inf)
    found = json.loads((folder / "out.json").read_text())
    return found["accuracy"], sum(found["seconds"]), whole


def script(words, shared, seed, folder):
    command = [Path(words[0]).absolute(), *(word.format(seed=seed) for word in words[1:])]
    whole, _ = timed(command, folder, os.environ | KEEP_FREED_MEMORY, math.inf)
    return *map(float, (folder / "log").read_text().splitlines()[-1].split()), whole


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", help="for losslab and Lightning alike; paths are absolute")
    parser.add_argument("--ours", nargs="+", default=[""], metavar="OVERRIDES")
    parser.add_argument("--lightning", nargs="+", default=[], metavar="OVERRIDES")
    parser.add_argument("--script", nargs="+", default=[], metavar="'FILE.py ARGUMENTS'")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    contenders = {
        f"{run.__name__} {text}".strip(): partial(run, shlex.split(text), args.overrides)
        for run in (ours, script, lightning)
        for text in getattr(args, run.__name__)
    }
    runs = defaultdict(list)
    for seed in range(args.seeds):
        for name, run in contenders.items():
            with tempfile.TemporaryDirectory() as scratch:
                runs[name].append(run(seed, Path(scratch)))
            print(name, f"seed {seed}:", *runs[name][-1], file=sys.stderr, flush=True)
    print("| Contender | Test accuracy | Training seconds | Whole process |\n|---|--:|--:|--:|")
    for name, found in runs.items():
        cells = (
            f"{statistics.fmean(values):{form}} ({min(values):{form}}–{max(values):{form}})"
            for values, form in zip(zip(*found, strict=True), (".1%", ".0f", ".0f"), strict=True)
        )
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
