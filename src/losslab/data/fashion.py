"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), and the sample of it that ships with the package."""

from pathlib import Path

import numpy as np

from losslab.data.source import SPLIT_NAMES, Source, from_arrays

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


def fashion_sample() -> Source:
    with np.load(SAMPLE) as stored:
        parts = {
            split: (stored[f"{name}_images"], stored[f"{name}_labels"])
            for split, name in enumerate(SPLIT_NAMES)
        }
    return from_arrays(parts, CLASSES)
