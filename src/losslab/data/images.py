"""From image files, as they come, to upright 8-bit squares."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from losslab.data.files import is_image, walk
from losslab.data.parallel import cores, map_ahead
from losslab.errors import UserError

MAX_PIXELS = 256_000_000
MAX_SIZE = 2048
SMALL_SIZE = 64  # up to here every pixel counts, so images are neither rescaled nor trimmed by default
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")

# Pillow's own limit is below the largest phone cameras. Ours is checked in `decode`.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Damaged EXIF tags are common and harmless. `catch_warnings` cannot confine this, as it is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

ImageLike = str | os.PathLike[str] | Image.Image


@dataclass(frozen=True)
class Preprocessing:
    """An image's central square is scaled to `stored_size`; evaluation sees its central `size` pixels.

    The `margin` around those pixels gives random crops room to move.
    """

    size: int
    channels: int = 3
    margin: int = 0

    def __post_init__(self) -> None:
        if type(self.size) is not int or not 8 <= self.size <= MAX_SIZE:
            raise UserError(f"data.image_size={self.size!r} must be a whole number from 8 to {MAX_SIZE}.")
        if type(self.channels) is not int or self.channels not in (1, 3):
            raise UserError(f"data.channels={self.channels!r} must be 1 (grey) or 3 (colour).")
        if type(self.margin) is not int or not 0 <= self.margin <= self.size:
            raise UserError(f"data.margin={self.margin!r} must be a whole number from 0 to {self.size}.")

    @property
    def stored_size(self) -> int:
        return self.size + 2 * self.margin

    @property
    def stored_shape(self) -> tuple[int, int, int]:
        return self.stored_size, self.stored_size, self.channels

    def settings(self) -> dict[str, object]:
        """The data settings that give this."""
        return {"image_size": self.size, "channels": self.channels, "margin": self.margin}

    def view(self, stored: np.ndarray) -> np.ndarray:
        """[..., stored_size, stored_size, C] to the evaluation view, [..., size, size, C]."""
        inner = slice(self.margin, self.margin + self.size)
        return np.require(stored[..., inner, inner, :], requirements=("C", "W"))

    def load(self, image: ImageLike) -> np.ndarray:
        """The evaluation view, uint8 [size, size, channels]."""
        return self.view(self.decode(image))

    def decode(self, image: ImageLike) -> np.ndarray:
        """What the cache stores, uint8 [stored_size, stored_size, channels]."""
        if getattr(image, "tile", None) and getattr(image, "filename", None):
            # Opened but not yet read: go by the file, as reduced-size decoding alters the object.
            image = os.fsdecode(image.filename)  # type: ignore[union-attr]
        try:
            if isinstance(image, Image.Image):
                return self._square(image)
            with Image.open(image, formats=_formats()) as opened:
                if opened.width * opened.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                opened.draft(None, (self.stored_size, self.stored_size))
                return self._square(opened)
        except Exception as error:  # on damaged input, Pillow's decoders raise a dozen unrelated types
            name = "the image" if isinstance(image, Image.Image) else os.fspath(image)
            raise UserError(f"Cannot read {name}: {_reason(error)}.") from error

    def _square(self, image: Image.Image) -> np.ndarray:
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image) or image
        image = _eight_bit(image, "L" if self.channels == 1 else "RGB")
        side = min(image.size)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        if image.width != image.height:
            image = image.crop((left, top, left + side, top + side))
        square = np.array(image).reshape(side, side, self.channels)
        return square if side == self.stored_size else _scale(square, self.stored_size)


def _scale(square: np.ndarray, side: int) -> np.ndarray:
    """Pillow's bilinear filter, within one level. torch's vectorised version is several times faster."""
    import torch  # here, so that reopening a cache does not wait for it

    planes = torch.from_numpy(square)[None].permute(0, 3, 1, 2)
    scaled = torch.nn.functional.interpolate(planes, side, mode="bilinear", antialias=True)
    return scaled[0].permute(1, 2, 0).contiguous().numpy()


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _eight_bit(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255 instead of scaling them
        values, white = np.asarray(image), 1 if image.mode == "F" else 65_535
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values lie outside 0 to {white}; save it with 8 or 16 bits")
        image = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MAX_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        return f"it is damaged, or in none of the formats {', '.join(FORMATS)}"
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The named files, and the images at any depth in the named folders, each folder's in sorted order."""
    found: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            found += [path / name for name in walk(path) if is_image(name)]
        elif path.exists():
            found.append(path)
        else:
            raise UserError(f"{path} does not exist.")
    return found


def load_many(preprocessing: Preprocessing, paths: Iterable[ImageLike]) -> Iterator[np.ndarray | UserError]:
    """Each image's evaluation view, or its error, in order."""
    return read_each(preprocessing.load, paths)


def read_each(
    read: Callable[[ImageLike], np.ndarray], paths: Iterable[ImageLike]
) -> Iterator[np.ndarray | UserError]:
    """Run `read` in threads: decoding and scaling release the interpreter."""

    def attempt(path: ImageLike) -> np.ndarray | UserError:
        try:
            return read(path)
        except UserError as error:
            return UserError(str(error))  # a fresh one, as the traceback would keep the pixels alive

    remaining = iter(paths)
    chunks = iter(lambda: list(islice(remaining, 16)), [])
    results = map_ahead(lambda chunk: [attempt(path) for path in chunk], chunks, min(cores(), 32))
    return chain.from_iterable(results)
