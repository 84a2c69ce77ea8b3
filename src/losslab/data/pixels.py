"""From an image file, as it comes, to an upright 8-bit picture in which all of it shows."""

import math
import os
import warnings
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from losslab.data.files import other_format
from losslab.data.ranges import Range, extent_of
from losslab.errors import UserError

MAX_PIXELS = 256_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
TIFF_OPENINGS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# The rules by which a stored model reads images never change. By the first, transparency is white and
# Pillow reads every file.
FIRST_RULES, RULES = 1, 2

# Pillow's own limit is below the largest phone cameras.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Damaged EXIF tags are common and harmless. `catch_warnings` cannot confine this, as it is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray


class UnreadableImageError(UserError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot read {name}: {reason}.")
        self.name, self.reason = name, reason


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    extent: Range = (math.nan, math.nan)  # of its values, if it had more than 8 bits
    extra_band: bool = False  # it has a band beyond red, green and blue, which is not used


@dataclass(frozen=True)
class Reader:
    """`value_range` is what becomes black and white in deep images; by default, all that their type holds."""

    mode: str
    least_side: int  # a JPEG may be decoded at a fraction of its size, down to this
    value_range: Range | None
    rules: int

    def __call__(self, image: ImageLike) -> Picture:
        if getattr(image, "tile", None) and getattr(image, "filename", None):
            # Opened but not yet read: go by the file, as reduced-size decoding alters the object.
            image = os.fsdecode(image.filename)  # type: ignore[union-attr]
        try:
            if isinstance(image, np.ndarray):
                return self._flat(self._from_values(image))
            return self._flat(
                self._from_pillow(image) if isinstance(image, Image.Image) else self._open(image)
            )
        except Exception as error:  # on damaged input, decoders raise a dozen unrelated types
            name = "the image" if isinstance(image, Image.Image | np.ndarray) else os.fspath(image)
            raise UnreadableImageError(name, _reason(error, name)) from error

    def _open(self, path: str | os.PathLike[str]) -> Picture:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path for each of many files is slow)
            opening = file.read(26) if self.rules > FIRST_RULES else b""
            # Pillow would keep only the high byte of deep colour, and knows few kinds of TIFF.
            if opening.startswith(TIFF_OPENINGS) and (picture := self._unusual_tiff(path)):
                return picture
            with Image.open(file, formats=_formats()) as opened:
                _check_size(opened.width * opened.height)
                if opened.format == "PNG" and opening[24:25] == b"\x10" and opening[25]:
                    import imagecodecs

                    return self._from_values(
                        imagecodecs.png_decode(Path(path).read_bytes()), _orientation(opened)
                    )
                opened.draft(None, (self.least_side, self.least_side))
                opened.load()
                return self._from_pillow(opened)

    def _unusual_tiff(self, path: str | os.PathLike[str]) -> Picture | None:
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            page, kinds = tiff.pages.first, tifffile.PHOTOMETRIC
            grey, bands = page.photometric in (kinds.MINISWHITE, kinds.MINISBLACK), page.samplesperpixel
            plain = page.bitspersample <= 8 and bands == (1 if grey else 3)
            if plain or not (grey or page.photometric == kinds.RGB):
                return None
            _check_size(page.imagewidth * page.imagelength)
            has_alpha = any(page.extrasamples) and bands in (2, 4)
            if grey and bands - has_alpha not in (1, 3):
                raise ValueError(
                    f"it has {bands} bands, and losslab reads one or three. Save those that matter"
                )
            values = np.moveaxis(page.asarray(), page.axes.index("S"), -1) if bands > 1 else page.asarray()
            if page.photometric == kinds.MINISWHITE:
                values = (1 if values.dtype.kind == "f" else 2**page.bitspersample - 1) - values
            extra, tag = bands > 3 and not has_alpha, page.tags.get("Orientation")
            picture = self._from_values(values[..., :3] if extra else values, int(tag.value) if tag else 1)
            return replace(picture, extra_band=extra)

    def _from_pillow(self, image: Image.Image) -> Picture:
        if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255 instead of scaling them
            return self._from_values(np.asarray(image), _orientation(image))
        return Picture(image if _orientation(image) == 1 else ImageOps.exif_transpose(image))

    def _from_values(self, values: np.ndarray, orientation: int = 1) -> Picture:
        """[H, W], or [H, W, bands] in which a second or fourth band is alpha."""
        picture = Picture(Image.fromarray(values)) if values.dtype == np.uint8 else self._scaled(values)
        picture.image.getexif()[ExifTags.Base.Orientation] = orientation
        return replace(picture, image=ImageOps.exif_transpose(picture.image))

    def _scaled(self, values: np.ndarray) -> Picture:
        white, has_alpha = 1 if values.dtype.kind == "f" else 65_535, values.shape[2:] in ((2,), (4,))
        colour = values[..., :-1] if has_alpha else values
        if not self.value_range and (np.nanmin(colour) < 0 or np.nanmax(colour) > white):
            raise ValueError(f"its values lie outside 0 to {white}, and the training images' did not")
        low, high = self.value_range or (0, white)
        levels = (values - np.float32(low)) * np.float32(255 / (high - low))
        if has_alpha:
            levels[..., -1] = values[..., -1] * np.float32(255 / white)
        eight_bit = np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)
        return Picture(Image.fromarray(eight_bit), extent_of(colour))

    def _flat(self, picture: Picture) -> Picture:
        image, extra_band = picture.image, picture.extra_band
        if image.has_transparency_data:
            image = image.convert("RGBA")
            if not (extra_band := self.rules > FIRST_RULES and _alpha_is_a_band(image)):
                ground = _ground(image) if self.rules > FIRST_RULES else "white"
                image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
        return Picture(
            image if image.mode == self.mode else image.convert(self.mode), picture.extent, extra_band
        )


def _alpha_is_a_band(image: Image.Image) -> bool:
    """Real transparency is mostly none or whole, or else it draws the picture on one plain colour."""
    partial = sum(image.getchannel("A").histogram()[1:250])
    return 2 * partial > image.width * image.height and len(image.convert("RGB").getcolors(1) or ()) != 1


def _ground(image: Image.Image) -> str:
    """A colour that hides next to nothing of what is drawn."""
    levels = image.convert("L").histogram(image.getchannel("A"))
    light, dark = (10 * sum(part) > sum(levels) for part in (levels[224:], levels[:32]))
    return "white" if not light else "gray" if dark else "black"


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError


@cache
def _formats() -> list[str]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _reason(error: Exception, name: str) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MAX_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        with Path(name).open("rb") as file:
            kind = "DICOM" if file.read(132)[128:] == b"DICM" else other_format(name)
        if kind:
            return f"it is {kind}, which losslab does not read. Convert it to PNG or TIFF"
        return f"it is damaged, or in none of the formats {', '.join(FORMATS)}"
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).strip().rstrip(".")
