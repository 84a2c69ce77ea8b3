"""Small data sets for the tests."""

import zlib
from dataclasses import replace

import numpy as np
from PIL import Image

from losslab.data.dataset import make_dataset
from losslab.data.images import Preprocessing
from losslab.data.settings import DataSettings
from losslab.data.source import TEST, TRAIN, from_arrays


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def write_images(root, counts, size=(12, 10)):
    """{folder: number of PNGs}, all different."""
    for name, count in counts.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels = noise([zlib.crc32(name.encode()), index], size[1], size[0], 3)
            Image.fromarray(pixels).save(root / name / f"{index}.png")
    return root


def source_of(train, test=None, size=8, channels=1, margin=0):
    """Noise images, with the given number per class."""
    parts, side = {}, size + 2 * margin
    for split, counts in ((TRAIN, train), (TEST, test)):
        if counts:
            parts[split] = (
                noise(split, sum(counts), side, side, channels),
                np.repeat(range(len(counts)), counts),
            )
    source = from_arrays(parts, [f"c{index}" for index in range(len(train))])
    return replace(source, preprocessing=Preprocessing(size, channels, margin))


def dataset_of(source, **settings):
    return make_dataset(source, DataSettings(name="test", **settings))


def splits_of(dataset):
    return dataset.train, dataset.val, dataset.test


def scene(seed, side=48):
    """A picture with detail at several scales, unlike any other seed's."""
    coarse, fine = (
        Image.fromarray(noise([seed, rows], rows, rows, 3)).resize((side, side)) for rows in (4, 14)
    )
    return Image.blend(coarse, fine, 0.4)


def save_all(root, images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    return root
