"""Rebuild the bundled sample from the publisher's Fashion-MNIST files: the first images of each class."""

import argparse
from pathlib import Path

import numpy as np

from losslab.data.fashion import SAMPLE, fashion_mnist
from losslab.data.source import TEST, TRAIN
from losslab.data.splits import rank_in_class
from losslab.storage.atomic import atomic_path

# The published split that each of ours comes from, and which of each class's images it takes.
PARTS = {"train": (TRAIN, 0, 500), "val": (TRAIN, 500, 600), "test": (TEST, 0, 200)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="the folder with the publisher's files (default: download them)")
    parser.add_argument("--out", type=Path, default=SAMPLE)
    arguments = parser.parse_args()

    source, arrays = fashion_mnist(arguments.root), {}
    for name, (split, start, stop) in PARTS.items():
        rows = np.flatnonzero(source.splits == split)
        ranks = rank_in_class(source.labels[rows])
        rows = rows[(start <= ranks) & (ranks < stop)]
        arrays[f"{name}_images"] = source.pixels[rows]
        arrays[f"{name}_labels"] = source.labels[rows].astype(np.uint8)
    with atomic_path(arguments.out) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)
    print(f"Wrote {arguments.out}: {arguments.out.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
