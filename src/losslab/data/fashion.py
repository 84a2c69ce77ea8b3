"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), and the sample of it that ships with the package."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from losslab.data.images import Preprocessing
from losslab.data.published import Parts, PublishedSet
from losslab.data.source import SPLIT_NAMES, TEST, TRAIN, Source, from_arrays
from losslab.errors import UserError

CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
SAMPLE = Path(__file__).parent / "sample" / "fashion.npz"
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
PLACES = ("", "FashionMNIST/raw", "raw", "fashion-mnist")
# The handwritten digits come in files of the same names and sizes. Their labels give them away.
FIRST_DIGITS = [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]


def fashion_sample() -> Source:
    with np.load(SAMPLE) as stored:
        parts = {
            split: (stored[f"{name}_images"], stored[f"{name}_labels"])
            for split, name in enumerate(SPLIT_NAMES)
        }
    return from_arrays(parts, CLASSES)


def fashion_mnist(root: str | Path | None = None) -> Source:
    files = f"{', '.join(FILES)}, each with or without .gz"
    return PublishedSet(
        "Fashion-MNIST", CLASSES, Preprocessing(28, 1), (60_000, 10_000), files, _read, _downloads
    ).open(root)


def _downloads() -> list[tuple[str, str]]:
    from torchvision.datasets import FashionMNIST

    return [(FashionMNIST.mirrors[0] + name, md5) for name, md5 in FashionMNIST.resources]


def _read(root: Path) -> Parts | None:
    for folder in (root / place for place in PLACES):
        paths = [folder / name if (folder / name).is_file() else folder / f"{name}.gz" for name in FILES]
        if any(path.is_file() for path in paths):
            train_images, train_labels, test_images, test_labels = map(_read_idx, paths)
            if train_labels[:10].tolist() == FIRST_DIGITS:
                raise UserError(f"{folder} holds MNIST's handwritten digits, not Fashion-MNIST.")
            return {
                TRAIN: (train_images[..., None], train_labels),
                TEST: (test_images[..., None], test_labels),
            }
    return None


def _read_idx(path: Path) -> np.ndarray:
    """An IDX file: 0, 0, 8 (for bytes), the number of axes, each axis's length, and the values."""
    try:
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        axes = 3 if "idx3" in path.name else 1
        if raw[:4] != bytes([0, 0, 8, axes]):
            raise ValueError("it is not an IDX file")
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * axes).reshape(np.frombuffer(raw, ">u4", axes, 4))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}. Put the publisher's file there.") from error
