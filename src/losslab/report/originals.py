"""A trial's test images, read from its data without torch. Nothing that a trial's files name is imported."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from losslab.data import cifar, fashion
from losslab.data.cache import cache_folder
from losslab.data.files import is_image
from losslab.data.npz import read_arrays
from losslab.data.pixels import RULES, Reader
from losslab.data.ranges import common_range
from losslab.data.source import Source
from losslab.errors import UserError
from losslab.records.trial import Trial

SIDE = 192  # pixels
PUBLISHED: dict[str, tuple[Callable[..., Source], str]] = {
    "cifar10": (cifar.cifar10, "cifar10"),
    "cifar100": (cifar.cifar100, "cifar100"),
    "fashion_mnist": (fashion.fashion_mnist, "fashionmnist"),
}


def originals(trial: Trial, ids: list[str]) -> dict[str, Image.Image]:
    """Small copies of those that can still be read. If none can, a UserError says why."""
    found, problem = {}, None
    sources = _sources(trial, ids)
    for name in ids:
        try:
            picture = Reader("RGB", SIDE, (0, 65_535), RULES)(sources[name])
            if not np.isnan(picture.extent[0]):  # each deep image is shown in its own range
                picture = Reader("RGB", SIDE, common_range(np.array([picture.extent])), RULES)(sources[name])
            picture.image.thumbnail((SIDE, SIDE))
            found[name] = picture.image
        except (UserError, KeyError) as error:
            problem = error
    if problem and not found:
        raise UserError(f"the data is gone or has moved. {problem}")
    return found


def _sources(trial: Trial, ids: list[str]) -> dict:
    data = trial.config.get("data", {})
    name, root, manifest = data.get("name"), trial.place_of("root"), trial.place_of("manifest")
    if name in PUBLISHED:
        root = root or cache_folder() / PUBLISHED[name][1]
    root = root or (manifest and manifest.parent)
    if root and not root.exists():
        raise UserError(f"the data is gone from {root}.")
    if root and all(map(is_image, ids)):
        return {each: root / each for each in ids}
    if name == "npz" and root:
        parts = read_arrays(root)
        return {
            each: np.squeeze(parts[split][int(index)][0])
            for each in ids
            for split, index in [each.split("/")]
        }
    if name != "fashion_sample" and name not in PUBLISHED:
        raise UserError(f"data={name} can be read only with torch, or with code of your own.")
    source = PUBLISHED[name][0](root) if name in PUBLISHED else fashion.fashion_sample()
    wanted = set(ids)
    return {
        each: source.pixels[np.array([row])].squeeze()
        for row, each in enumerate(source.ids)
        if each in wanted
    }
