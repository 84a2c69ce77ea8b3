import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from losslab.data import images
from losslab.data.images import Preprocessing, find_images, load_many
from losslab.errors import UserError
from tests.data.samples import noise, write_images

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = Preprocessing(16)
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: lambda upright: upright.swapaxes(0, 1),
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).swapaxes(0, 1),
    8: lambda upright: np.rot90(upright, -1),
}


def saved(path, image, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["png", "tiff", "jpg"])
def test_a_turned_photo_matches_its_upright_twin(tmp_path, orientation, suffix):
    upright = np.asarray(Image.fromarray(noise(0, 3, 4, 3)).resize((32, 24)))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {}
    turned = saved(tmp_path / f"turned.{suffix}", STORED[orientation](upright), exif=exif, **options)
    difference = PLAIN.load(turned).astype(int) - PLAIN.load(saved(tmp_path / "upright.png", upright))
    assert np.abs(difference).max() <= (4 if suffix == "jpg" else 0)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_match_their_eight_bit_twin(tmp_path, suffix):
    grey = noise(0, 16, 16)
    deep = saved(tmp_path / f"deep.{suffix}", grey.astype(np.uint16) * 257)
    assert np.array_equal(PLAIN.load(deep), np.dstack([grey] * 3))


def test_float_images_run_from_zero_to_one(tmp_path):
    grey = noise(0, 16, 16)
    assert np.array_equal(PLAIN.load(saved(tmp_path / "a.tiff", grey / np.float32(255)))[..., 0], grey)
    with pytest.raises(UserError, match=r"b\.tiff.*outside 0 to 1"):
        PLAIN.load(saved(tmp_path / "b.tiff", grey.astype(np.float32)))


@pytest.mark.parametrize(
    ("mode", "suffix"), [("P", "gif"), ("P", "png"), ("RGBA", "png"), ("CMYK", "tiff"), ("RGB", "bmp")]
)
def test_colour_modes_give_the_same_pixels(tmp_path, mode, suffix):
    colours = (noise(0, 16, 16, 3) > 127).astype(np.uint8) * 255
    path = saved(tmp_path / f"圖 ü.{suffix}", Image.fromarray(colours).convert(mode))
    assert np.array_equal(PLAIN.load(path), colours)


@pytest.mark.parametrize(("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0})])
def test_transparency_is_white(tmp_path, mode, options):
    assert PLAIN.load(saved(tmp_path / "a.png", Image.new(mode, (20, 30)), **options)).min() == 255


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]), st.integers(0, 3))
def test_the_view_is_pillows_scaled_central_square(width, height, channels, margin):
    image, side, stored = Image.fromarray(noise(0, height, width, 3)), min(width, height), 16 + 2 * margin
    left, top = (width - side) // 2, (height - side) // 2
    expected = image.convert("L" if channels == 1 else "RGB").crop((left, top, left + side, top + side))
    expected = expected.resize((stored, stored), Image.Resampling.BILINEAR).crop(
        (margin, margin, margin + 16, margin + 16)
    )
    view = Preprocessing(16, channels, margin).load(image)
    assert view.dtype == np.uint8
    assert np.abs(view - np.asarray(expected, int).reshape(16, 16, channels)).max() <= 2


def test_an_opened_jpeg_gives_its_files_pixels_and_is_left_alone(tmp_path):
    path = saved(tmp_path / "a.jpg", noise(0, 200, 300, 3))
    with Image.open(path) as opened:
        assert np.array_equal(PLAIN.load(opened), PLAIN.load(path))
        assert opened.size == (300, 200)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match=r"big\.png.*more than 1,000 pixels"):
        PLAIN.load(saved(tmp_path / "big.png", noise(0, 40, 40)))


def test_load_many_keeps_the_order_and_goes_on_after_errors(tmp_path):
    paths = find_images([write_images(tmp_path, {"a": 70})])
    paths[33].write_bytes(b"")
    results = list(load_many(PLAIN, paths))
    assert str(paths.pop(33)) in str(results.pop(33))
    assert np.array_equal(results, [PLAIN.load(path) for path in paths])


def test_find_images_skips_litter_and_circular_links(tmp_path):
    write_images(tmp_path, {"b": 1, "a/deep": 1, ".git": 1, "__MACOSX": 1})
    (tmp_path / "a/notes.txt").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert find_images([tmp_path]) == [tmp_path / "a/deep/0.png", tmp_path / "b/0.png"]
    with pytest.raises(UserError, match="nowhere does not exist"):
        find_images([tmp_path / "nowhere"])


def test_preprocessing_survives_json():
    preprocessing = Preprocessing(224, 3, 16)
    assert Preprocessing(**json.loads(json.dumps(asdict(preprocessing)))) == preprocessing
