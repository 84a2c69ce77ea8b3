"""`data=npz`: arrays of images and labels in one file, as MedMNIST and Keras publish them."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from losslab.data.listing import location
from losslab.data.source import SPLIT_NAMES, Source
from losslab.errors import UserError
from losslab.phrases import some

LARGEST_DEFAULT = 224  # pixels


def npz(
    root: str | Path | None,
    class_names: Sequence[str] | None = None,
    image_size: int | None = None,
    **more: Any,
) -> Source:
    from losslab.data.torch_datasets import datasets  # loads torch

    parts = read_arrays(location("root", root))
    size = image_size or min(max(8, *parts["train"][0][0].shape[:3]), LARGEST_DEFAULT)
    return datasets(**parts, class_names=class_names, image_size=size, **more)  # type: ignore[arg-type]


def read_arrays(path: Path) -> dict[str, list[tuple[np.ndarray, np.ndarray]]]:
    """Each split's (image, label) pairs."""
    parts = {}
    try:
        with np.load(path) as stored:
            for split in SPLIT_NAMES:
                for images, labels in ((f"{split}_images", f"{split}_labels"), (f"x_{split}", f"y_{split}")):
                    if images in stored and labels in stored:
                        parts[split] = list(zip(stored[images], stored[labels], strict=True))
            names = list(stored)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"data.root={path} is not a whole .npz file of images and as many labels: {error}."
        ) from error
    if not parts.get("train"):
        raise UserError(
            f"{path} needs train_images and train_labels, or x_train and y_train. It has {some(names)}."
        )
    return parts
