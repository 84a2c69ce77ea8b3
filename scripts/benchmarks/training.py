"""losslab beside stock Lightning, tuned Lightning and the bare step: the same model, batch, data and epochs.

    python scripts/benchmarks/training.py model=resnet50
    python scripts/benchmarks/training.py data=cifar10 model=resnet18 trainer.max_epochs=5 --grid 45

Overrides are train.py's. Each contender runs as a whole process, in turn, once per repeat. The first repeat
is cold: it starts with an empty torch.compile cache. The peers get the best of --workers and --compile.
"""

import argparse
import csv
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from losslab.config.compose import compose_config
from losslab.data.parallel import cores
from losslab.sweeps.processes import KEEP_FREED_MEMORY
from losslab.trials.identity import identify

HERE = Path(__file__).resolve().parent
ON_GPU = torch.cuda.is_available()


@dataclass
class Run:
    seconds: float  # the whole process, per trial
    rate: float  # images per second, after the first epoch
    f1: float | None
    memory: float  # GB: of the GPU if there is one, else of all the run's processes
    overhead: float | None = None  # validation as a share of an epoch


def memory_in_use(process):
    if ON_GPU:
        free, total = torch.cuda.mem_get_info()
        return total - free
    try:
        family = [process, *process.children(recursive=True)]
        return sum(member.memory_info().rss - member.memory_info().shared for member in family)
    except psutil.Error:
        return 0


def timed(command, folder, environment):
    with (folder / "log").open("w") as log:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *map(str, command)], cwd=folder, env=environment, stdout=log, stderr=log
        )
        while process.poll() is None:
            peak = max(peak, memory_in_use(process))
            time.sleep(0.1)
    if process.returncode:
        raise subprocess.SubprocessError((folder / "log").read_text()[-3000:])
    return time.perf_counter() - began, peak / 1e9


def our_trials(folder, batch):
    for path in folder.glob("outputs/*/result.json"):
        result = json.loads(path.read_text())
        with path.with_name("history.csv").open() as file:
            history = list(csv.DictReader(file))
        yield {
            "f1": result["test"]["f1"],
            "images": math.ceil(result["samples"]["train"] / batch) * batch,
            "seconds": [float(row["train_seconds"]) for row in history],
            "overhead": statistics.median(
                float(row["val_seconds"]) / (float(row["val_seconds"]) + float(row["train_seconds"]))
                for row in history
            ),
        }


def measure(name, options, overrides, grid, cache):
    with tempfile.TemporaryDirectory() as scratch:
        folder, recipe = Path(scratch), compose_config(overrides)
        recipe["bf16"] = identify(recipe).identity["precision"] == "bf16"
        (folder / "recipe.json").write_text(json.dumps(recipe))
        sweep = [f"beta=range(2,{2 + grid})", "-m"] if grid else []
        if name == "losslab":
            command = [
                HERE.parents[1] / "train.py",
                *overrides,
                *(["loss." + sweep[0], "-m"] if grid else []),
            ]
        elif name == "floor":
            command = [HERE / "floor.py", "recipe.json", "out.json"]
        else:
            command = [HERE / "lightning_peer.py", "recipe=recipe.json", "out=out.json", *options, *sweep]
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(cache)}
        environment |= KEEP_FREED_MEMORY if name in ("tuned", "floor") else {}
        seconds, memory = timed(command, folder, environment)
        if name == "losslab":
            trials = list(our_trials(folder, recipe["data"]["batch_size"]))
        else:
            trials = [json.loads(line) for line in (folder / "out.json").read_text().splitlines()]
    rate = statistics.median(each["images"] / epoch for each in trials for epoch in each["seconds"][1:])
    f1 = trials[0]["f1"] and statistics.fmean(each["f1"] for each in trials)
    return Run(seconds / len(trials), rate, f1, memory, trials[0].get("overhead"))


def contenders(args):
    for workers in args.workers:
        yield "stock", (f"workers={workers}",)
        for mode in args.compile:
            yield "tuned", (f"workers={workers}", "tuned=true", f"compile={mode.replace('none', 'null')}")
    yield "losslab", ()
    if not args.grid:
        yield "floor", ()


def spread(values, digits):
    values = list(values)
    span = f" ({min(values):,.{digits}f}–{max(values):,.{digits}f})" if len(values) > 1 else ""
    return f"{statistics.median(values):,.{digits}f}{span}" if values else ""


def print_table(runs):
    ours = runs["losslab", ()]
    print("| Contender | Images/s | Cold s | Warm s | Peak GB | Test F1 | losslab's lead: steady, whole |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for (name, options), found in runs.items():
        lead = f"{statistics.median(r.rate for r in ours) / statistics.median(r.rate for r in found):.2f}x"
        cells = ["", "", "", ""]
        if name != "floor":
            theirs, mine = (statistics.median(r.seconds for r in each) for each in (found, ours))
            lead += f", {theirs / mine:.2f}x"
            cells = [f"{found[0].seconds:.1f}", spread((r.seconds for r in found[1:]), 1)]
            cells += [f"{max(r.memory for r in found):.1f}", spread((r.f1 for r in found), 3)]
        label = " ".join([name, *(each for each in options if each not in ("tuned=true", "compile=null"))])
        print("|", " | ".join([label, spread((r.rate for r in found), 0), *cells, lead]), "|")
    print(f"\nValidation takes {statistics.median(r.overhead for r in ours):.0%} of losslab's epoch.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--repeats", type=int, default=3, help="each has a seed of its own")
    parser.add_argument("--grid", type=int, default=0, metavar="N", help="a multirun over N values of beta")
    parser.add_argument("--workers", type=int, nargs="+", default=[min(12, cores() - 1)] if ON_GPU else [0])
    modes = ["none", "default", "reduce-overhead", "max-autotune"]
    parser.add_argument("--compile", nargs="+", choices=modes, default=modes if ON_GPU else modes[:1])
    args = parser.parse_intermixed_args()

    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as caches:
        for seed in range(args.repeats):
            for index, (name, options) in enumerate(contenders(args)):
                overrides = [*args.overrides, f"seed={seed}"]
                runs[name, options].append(
                    measure(name, options, overrides, args.grid, Path(caches, str(index)))
                )
                print(name, *options, runs[name, options][-1], file=sys.stderr)
    device = torch.cuda.get_device_name() if ON_GPU else f"{cores()} CPU cores"
    print(f"{' '.join(args.overrides)} on {device}, torch {torch.__version__}, {args.repeats} repeats\n")
    print_table(runs)


if __name__ == "__main__":
    main()
