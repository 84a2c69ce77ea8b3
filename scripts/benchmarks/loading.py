"""Loading and augmenting training images: losslab beside a torchvision DataLoader, on the same cores.

losslab yields uint8 batches, which its models normalise. The DataLoader is timed both ways: with the usual
ToTensor and Normalize, and stopping at uint8 too. Each of its figures is the better of no workers and one
persistent worker per core. The photos are generated JPEGs, unless --photos names real ones.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import datasets, transforms

from losslab.data.cifar import cifar10
from losslab.data.cifar_classes import CIFAR10
from losslab.data.dataset import make_dataset
from losslab.data.folder import folder
from losslab.data.module import ImageDataModule
from losslab.data.parallel import cores
from losslab.data.settings import DataSettings
from losslab.data.source import TEST, TRAIN, Source, from_arrays

ENDINGS = (
    [transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)],
    [transforms.RandomHorizontalFlip(), transforms.PILToTensor()],
)
Run = Callable[[], int]  # does the work, and returns the number of images


class CifarInMemory(datasets.CIFAR10):
    """torchvision's own `__getitem__`, over the arrays that losslab uses."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, ending: list[object]) -> None:
        self.data, self.targets, self.target_transform = images, labels.tolist(), None
        self.transform = transforms.Compose([transforms.RandomCrop(32, padding=4), *ending])


def module_of(source: Source, batch_size: int) -> ImageDataModule:
    settings = DataSettings(name="benchmark", batch_size=batch_size, duplicates="keep")
    return ImageDataModule(make_dataset(source, settings), settings)


def our_epoch(module: ImageDataModule) -> int:
    for _ in module.train_dataloader():
        pass
    return len(module.dataset.train)


def loader(dataset: Dataset, batch_size: int, workers: int) -> DataLoader:
    return DataLoader(dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0)


def their_epoch(batches: DataLoader) -> int:
    return sum(len(labels) for _, labels in batches)


def compare(title: str, ours: Run, theirs: list[list[Run]], repeats: int) -> None:
    """`theirs` has a list of worker counts to try for each ending."""
    rates: dict[Run, list[float]] = {run: [] for runs in ([ours], *theirs) for run in runs}
    for _ in range(repeats):
        for run, measured in rates.items():
            start = time.perf_counter()
            measured.append(run() / (time.perf_counter() - start))
    our_rate = statistics.median(rates[ours])
    best = [max(statistics.median(rates[run]) for run in runs) for runs in theirs]
    cells = " | ".join(f"{rate:,.0f} | {our_rate / rate:.2f}x" for rate in best)
    print(f"| {title} | {our_rate:,.0f} | {cells} |", flush=True)


def later_epochs(title: str, module: ImageDataModule, peers: list[Dataset], repeats: int) -> None:
    theirs: list[list[Run]] = []
    for peer in peers:
        loaders = [loader(peer, module.batch_size(1), workers) for workers in (0, cores())]
        their_epoch(loaders[1])  # starts the workers
        theirs.append([partial(their_epoch, each) for each in loaders])
    compare(title, partial(our_epoch, module), theirs, repeats)


def cifar(root: Path | None, count: int, repeats: int) -> None:
    if root:
        source, title = cifar10(root), "CIFAR-10"
    else:
        noise = np.random.default_rng(0).integers(0, 256, (60_000, 32, 32, 3), np.uint8)
        labels = np.arange(len(noise)) % 10
        parts = {TRAIN: (noise[:50_000], labels[:50_000]), TEST: (noise[50_000:], labels[50_000:])}
        source, title = from_arrays(parts, CIFAR10), "Noise in CIFAR-10's shape"
    module = module_of(source, 128)
    train = module.dataset.train
    peers = [CifarInMemory(train.read(slice(count)), train.labels[:count], ending) for ending in ENDINGS]
    later_epochs(f"{title}, crop and flip", module, peers, repeats)


def write_photos(root: Path, count: int) -> None:
    """500 x 375 JPEGs with detail at several scales, in ten classes."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 6, (375, 500, 1)).astype(np.float32)
    for index in range(count):
        coarse, fine = (
            Image.fromarray(rng.integers(0, 256, (rows, rows * 4 // 3, 3), np.uint8)).resize((500, 375))
            for rows in (6, 60)
        )
        pixels = (np.asarray(Image.blend(coarse, fine, 0.25)) + grain).clip(0, 255).astype(np.uint8)
        (root / str(index % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / str(index % 10) / f"{index}.jpg", quality=90)


def photos(root: Path, cache: Path, repeats: int) -> None:
    crop = transforms.RandomResizedCrop(224, scale=(0.35, 1))
    peers = [datasets.ImageFolder(root, transforms.Compose([crop, *ending])) for ending in ENDINGS]

    def their_first_pass(peer: Dataset, workers: int) -> int:
        return their_epoch(loader(peer, 32, workers))

    def our_first_pass() -> int:
        os.environ["LOSSLAB_CACHE"] = tempfile.mkdtemp(dir=cache)
        source = folder(root)
        module = module_of(source, 32)
        our_epoch(module)
        for split in (module.dataset.val, module.dataset.test):
            for start in range(0, len(split), 32):
                split.read(slice(start, start + 32))
        return len(source.ids)

    first_passes = [[partial(their_first_pass, peer, workers) for workers in (0, cores())] for peer in peers]
    compare("Photos at 224, first pass (with filling the cache)", our_first_pass, first_passes, repeats)
    module = module_of(folder(root), 32)
    subsets = [Subset(peer, range(len(module.dataset.train))) for peer in peers]
    later_epochs("Photos at 224, later epochs", module, subsets, repeats)


def peak_megabytes(root: Path, image_size: int) -> float:
    """Of a fresh process that fills the cache and runs an epoch."""
    our_epoch(module_of(folder(root, image_size), 32))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def memory(scratch: Path, counts: list[int], image_size: int) -> None:
    write_photos(scratch / "originals", 200)
    originals = sorted((scratch / "originals").glob("*/*.jpg"))
    print(f"| Photos at {image_size} | Cache, MB | Peak memory, MB |\n|---:|---:|---:|")
    for count in counts:
        root, cache = scratch / str(count), scratch / "cache"
        for index in range(count):  # links, which the cache treats as separate files
            original = originals[index % len(originals)]
            (root / original.parent.name).mkdir(parents=True, exist_ok=True)
            (root / original.parent.name / f"{index}.jpg").hardlink_to(original)
        os.environ["LOSSLAB_CACHE"] = str(cache)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peak = pool.submit(peak_megabytes, root, image_size).result()
        stored = sum(path.stat().st_size for path in cache.rglob("pixels"))
        print(f"| {count:,} | {stored / 1e6:,.0f} | {peak:,.0f} |", flush=True)
        shutil.rmtree(cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few images and one repeat")
    parser.add_argument("--cifar", type=Path, help="CIFAR-10's data.root (default: noise of its shape)")
    parser.add_argument("--photos", type=Path, help="class folders of photos")
    parser.add_argument(
        "--memory", action="store_true", help="peak memory at 10,000 and 100,000 photos instead"
    )
    parser.add_argument("--image-size", type=int, default=224, help="for --memory; 224 takes 20 GB of disk")
    arguments = parser.parse_args()
    repeats = 1 if arguments.quick else 3

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if arguments.memory:
            memory(scratch, [300, 3000] if arguments.quick else [10_000, 100_000], arguments.image_size)
            return
        print(f"{cores()} cores, torch {torch.__version__}, median of {repeats}\n")
        print("| Images per second | losslab | DataLoader, usual | Ratio | DataLoader, uint8 | Ratio |")
        print("|---|---:|---:|---:|---:|---:|")
        cifar(arguments.cifar, 2560 if arguments.quick else 7680, repeats)
        if not arguments.photos:
            write_photos(scratch / "photos", 200 if arguments.quick else 800)
        photos(arguments.photos or scratch / "photos", scratch, repeats)


if __name__ == "__main__":
    main()
