"""Images that any model can learn: noise, tinted by class."""

import numpy as np
from PIL import Image

from tests.data.samples import noise, save_all


def write_shades(root, count, seed=0):
    images = {}
    for channel, name in enumerate(["red", "green", "blue"]):
        for index in range(count):
            pixels = noise([seed, channel, index], 16, 16, 3) // 2 + 120 * np.eye(3, dtype=np.uint8)[channel]
            images[f"{name}/{index}.png"] = Image.fromarray(pixels)
    save_all(root, images)
