"""From images of any shape to the squares that a model sees."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from losslab.data.files import is_image, walk
from losslab.data.parallel import cores, map_ahead
from losslab.data.pixels import FIRST_RULES, RULES, ImageLike, Picture, Reader, UnreadableImageError
from losslab.data.ranges import Range
from losslab.errors import UserError
from losslab.phrases import listing

MAX_SIZE = 2048
SMALL_SIZE = 64  # up to here every pixel counts, so images are neither rescaled nor trimmed by default
THUMBNAIL = 32  # pixels
CHOICES = {"fit": ("stretch", "pad", "crop"), "interpolation": ("bilinear", "bicubic")}

Read = TypeVar("Read")


class Decoded(NamedTuple):
    pixels: np.ndarray  # uint8 [stored_size, stored_size, channels]
    thumbnail: np.ndarray  # of the whole image, whatever the preprocessing: uint8 [THUMBNAIL, THUMBNAIL]
    extent: Range
    extra_band: bool


@dataclass(frozen=True)
class Preprocessing:
    """An image is fitted into a square of `stored_size`; evaluation sees its central `size` pixels.

    The defaults are what a stored model means by a key that it lacks. `configured` has today's.
    """

    size: int
    channels: int = 3
    margin: int = 0
    fit: str = "crop"
    interpolation: str = "bilinear"
    value_range: Range | None = None
    rules: int = FIRST_RULES

    def __post_init__(self) -> None:
        if type(self.size) is not int or not 8 <= self.size <= MAX_SIZE:
            raise UserError(f"data.image_size={self.size!r} must be a whole number from 8 to {MAX_SIZE}.")
        if type(self.channels) is not int or self.channels not in (1, 3):
            raise UserError(f"data.channels={self.channels!r} must be 1 (grey) or 3 (colour).")
        if type(self.margin) is not int or not 0 <= self.margin <= self.size:
            raise UserError(f"data.margin={self.margin!r} must be a whole number from 0 to {self.size}.")
        for key, options in CHOICES.items():
            if getattr(self, key) not in options:
                raise UserError(f"data.{key}={getattr(self, key)} must be {listing(options, 'or')}.")
        match self.value_range:
            case [int() | float() as low, int() | float() as high] if low < high:
                object.__setattr__(self, "value_range", (float(low), float(high)))
            case other if other is not None:
                raise UserError(f"data.value_range={other} must be [black,white], such as [0,4095].")

    @classmethod
    def configured(
        cls,
        image_size: int = 224,
        channels: int = 3,
        margin: int | None = None,
        fit: str = "stretch",
        interpolation: str | None = None,
        value_range: Range | None = None,
        rules: int = RULES,
    ) -> "Preprocessing":
        """Cropped photos get the customary margin by default: 224 pixels out of 256."""
        size = cls(image_size).size
        if margin is None:
            margin = round(size / 14) if fit == "crop" and size > SMALL_SIZE else 0
        return cls(size, channels, margin, fit, interpolation or "bilinear", value_range, rules)

    def settings(self) -> dict[str, Any]:
        """The data settings that give this."""
        return {key.replace("size", "image_size"): value for key, value in asdict(self).items()}

    def essentials(self) -> dict[str, Any]:
        """Without the later keys that are at their defaults, so that old fingerprints still come out."""
        later = {each.name: each.default for each in fields(self)[3:]}
        return {key: value for key, value in asdict(self).items() if later.get(key, ...) != value}

    @property
    def stored_size(self) -> int:
        return self.size + 2 * self.margin

    @property
    def stored_shape(self) -> tuple[int, int, int]:
        return self.stored_size, self.stored_size, self.channels

    def view(self, stored: np.ndarray) -> np.ndarray:
        """[..., stored_size, stored_size, C] to the evaluation view, [..., size, size, C]."""
        inner = slice(self.margin, self.margin + self.size)
        return np.require(stored[..., inner, inner, :], requirements=("C", "W"))

    def load(self, image: ImageLike) -> np.ndarray:
        """The evaluation view, uint8 [size, size, channels]."""
        return self.view(self._square(self._read(image).image))

    def decode(self, image: ImageLike) -> Decoded:
        """What the cache stores."""
        picture = self._read(image)
        small = picture.image.convert("L").resize((THUMBNAIL,) * 2, Image.Resampling.BILINEAR, reducing_gap=2)
        return Decoded(self._square(picture.image), np.asarray(small), picture.extent, picture.extra_band)

    def _read(self, image: ImageLike) -> Picture:
        return Reader("L" if self.channels == 1 else "RGB", self.stored_size, self.value_range, self.rules)(
            image
        )

    def _square(self, image: Image.Image) -> np.ndarray:
        side, (width, height) = self.stored_size, image.size
        if self.fit == "crop" and width != height:
            short = min(width, height)
            left, top = (width - short) // 2, (height - short) // 2
            image = image.crop((left, top, left + short, top + short))
        pixels = np.array(image).reshape(image.height, image.width, self.channels)
        if self.fit != "pad":
            return self._scale(pixels, side, side)
        rows, columns = (max(1, round(side * length / max(width, height))) for length in (height, width))
        borders = [((side - length) // 2, (side - length + 1) // 2) for length in (rows, columns)]
        return np.pad(self._scale(pixels, rows, columns), [*borders, (0, 0)])

    def _scale(self, pixels: np.ndarray, *shape: int) -> np.ndarray:
        """Pillow's filter, within a level or two. torch's vectorised version is several times faster."""
        if pixels.shape[:2] == shape:
            return pixels
        import torch  # here, so that reopening a cache does not wait for it

        planes = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
        scaled = torch.nn.functional.interpolate(planes, shape, mode=self.interpolation, antialias=True)
        return scaled[0].permute(1, 2, 0).contiguous().numpy()


def find_images(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Path], list[str]]:
    """The named files and the images at any depth in the named folders, and then the other files there."""
    found, others = [], []
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            names = list(walk(path))
            found += [path / name for name in names if is_image(name)]
            others += [str(path / name) for name in names if not is_image(name)]
        elif path.exists():
            found.append(path)
        else:
            raise UserError(f"{path} does not exist.")
    return found, others


def read_each(
    read: Callable[[ImageLike], Read], images: Iterable[ImageLike]
) -> Iterator[Read | UnreadableImageError]:
    """Run `read` in threads: decoding and scaling release the interpreter."""

    def attempt(image: ImageLike) -> Read | UnreadableImageError:
        try:
            return read(image)
        except UnreadableImageError as error:  # a fresh one, as the traceback would keep the pixels alive
            return UnreadableImageError(error.name, error.reason)

    remaining = iter(images)
    chunks = iter(lambda: list(islice(remaining, 16)), [])
    results = map_ahead(lambda chunk: [attempt(image) for image in chunk], chunks, min(cores(), 32))
    return chain.from_iterable(results)
