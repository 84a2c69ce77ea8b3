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

from losslab.allocator import KEEP_FREED_MEMORY
from losslab.config.compose import compose_config
from losslab.data.parallel import cores
from losslab.trials.identity import identify

HERE = Path(__file__).resolve().parent
ON_GPU = torch.cuda.is_available()
OURS = {"default": (), "eager": ("trainer.capture=false",), "compiled": ("trainer.compile=true",)}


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


def timed(command, folder, environment, deadline):
    with (folder / "log").open("w") as log:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *map(str, command)], cwd=folder, env=environment, stdout=log, stderr=log
        )
        while process.poll() is None:
            peak = max(peak, memory_in_use(process))
            time.sleep(0.1)
            if time.monotonic() > deadline:
                for member in (*process.children(recursive=True), process):
                    member.kill()
                raise subprocess.SubprocessError("out of time")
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


def measure(name, options, overrides, grid, cache, deadline):
    with tempfile.TemporaryDirectory() as scratch:
        folder, recipe = Path(scratch), compose_config(overrides)
        recipe["bf16"] = identify(recipe).identity["precision"] == "bf16"
        (folder / "recipe.json").write_text(json.dumps(recipe))
        sweep = [f"beta=range(2,{2 + grid})", "-m"] if grid else []
        if name == "losslab":
            command = [
                HERE.parents[1] / "train.py",
                *overrides,
                *options,
                *(["loss." + sweep[0], "-m"] if grid else []),
            ]
        elif name == "floor":
            command = [HERE / "floor.py", "recipe.json", "out.json"]
        else:
            command = [HERE / "lightning_peer.py", "recipe=recipe.json", "out=out.json", *options, *sweep]
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(cache)}
        environment |= KEEP_FREED_MEMORY if name in ("tuned", "floor") else {}
        seconds, memory = timed(command, folder, environment, deadline)
        if name == "losslab":
            trials = list(our_trials(folder, recipe["data"]["batch_size"]))
        else:
            trials = [json.loads(line) for line in (folder / "out.json").read_text().splitlines()]
    rate = statistics.median(each["images"] / epoch for each in trials for epoch in each["seconds"][1:])
    f1 = trials[0]["f1"] and statistics.fmean(each["f1"] for each in trials)
    return Run(seconds / len(trials), rate, f1, memory, trials[0].get("overhead"))


def contenders(args):
    """Those that compile come last, since they take the longest."""
    found = [("losslab", OURS[name]) for name in args.ours] + [("floor", ())] * (not args.grid)
    for workers in (f"workers={count}" for count in args.workers):
        found.append(("stock", (workers,)))
        found += [
            ("tuned", (workers, "tuned=true", f"compile={mode.replace('none', 'null')}"))
            for mode in args.compile
        ]
    return sorted(
        found, key=lambda each: any("compile=" in option and "null" not in option for option in each[1])
    )


def spread(values, digits):
    values = list(values)
    span = f" ({min(values):,.{digits}f}–{max(values):,.{digits}f})" if len(values) > 1 else ""
    return f"{statistics.median(values):,.{digits}f}{span}" if values else ""


def print_table(runs):
    fastest = min((key for key in runs if key[0] == "losslab"), key=lambda key: runs[key][-1].seconds)
    ours = runs[fastest]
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
    steady = max((key for key in runs if key[0] == "losslab"), key=lambda key: runs[key][-1].rate)
    for length, (_, options) in (("this run", fastest), ("long runs", steady)):
        print(f"losslab's fastest settings for {length}: {' '.join(options) or 'the defaults'}")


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
    parser.add_argument("--ours", nargs="+", choices=OURS, default=list(OURS) if ON_GPU else ["default"])
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="contenders that do not fit are left out"
    )
    args = parser.parse_intermixed_args()
    deadline = time.monotonic() + args.seconds

    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as caches:
        for seed in range(args.repeats):
            for index, (name, options) in enumerate(contenders(args)):
                overrides = [*args.overrides, f"seed={seed}"]
                try:
                    run = measure(name, options, overrides, args.grid, Path(caches, str(index)), deadline)
                    runs[name, options].append(run)
                except subprocess.SubprocessError as error:
                    run = f"gave no result: {error}"
                print(name, *options, run, file=sys.stderr, flush=True)
    if not any(name == "losslab" for name, _ in runs):
        sys.exit("losslab gave no result.")
    device = torch.cuda.get_device_name() if ON_GPU else f"{cores()} CPU cores"
    print(f"{' '.join(args.overrides)} on {device}, torch {torch.__version__}, {args.repeats} repeats\n")
    print_table(runs)


if __name__ == "__main__":
    main()
