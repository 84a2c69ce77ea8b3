"""What a sweep spends on each trial besides its epochs, and whether its memory stays flat.

Overrides are train.py's, and are added to a sweep over --trials seeds of one short epoch.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

TRAIN = Path(__file__).resolve().parents[2] / "train.py"
SHORT = ("trainer.max_epochs=1", "data.fraction=0.05", "data.max_eval=100", "sweep.workers=2")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        sweep = ["-m", f"seed=range({args.trials})", f"output_dir={folder}", *SHORT, *args.overrides]
        process = psutil.Popen([sys.executable, "-u", TRAIN, *sweep], stdout=subprocess.PIPE, text=True)
        ends, memory = [], []
        for line in process.stdout:
            if line.startswith("["):
                ends.append(time.perf_counter())
                memory.append(sum(each.memory_info().rss for each in (process, *process.children())) / 1e6)
        if process.wait():
            sys.exit(process.returncode)
        timings = [json.loads(path.read_text())["timings"] for path in Path(folder).glob("*/result.json")]
    warm = len(ends) // 10
    per_trial = 2 * (ends[-1] - ends[warm]) / (len(ends) - 1 - warm)
    epochs = statistics.median(each["train"] + each["validation"] for each in timings)
    print(f"{per_trial:.2f} s per trial and worker, of which {per_trial - epochs:.2f} s is outside the epoch")
    for count in (warm, len(ends) // 2, len(ends)):
        print(f"{memory[count - 1]:,.0f} MB resident after {count} trials")


if __name__ == "__main__":
    main()
