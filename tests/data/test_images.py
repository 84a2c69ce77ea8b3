import json
from dataclasses import asdict

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from losslab.data import pixels
from losslab.data.folder import folder
from losslab.data.images import Preprocessing, find_images, read_each
from losslab.errors import UserError
from tests.data.samples import noise, write_images

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = Preprocessing.configured(16)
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
def test_a_cropped_view_is_pillows_scaled_central_square(width, height, channels, margin):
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
    monkeypatch.setattr(pixels, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match=r"big\.png.*more than 1,000 pixels"):
        PLAIN.load(saved(tmp_path / "big.png", noise(0, 40, 40)))


def test_reading_many_keeps_the_order_and_goes_on_after_errors(tmp_path):
    paths, _ = find_images([write_images(tmp_path, {"a": 70})])
    paths[33].write_bytes(b"")
    results = list(read_each(PLAIN.load, paths))
    assert str(paths.pop(33)) in str(results.pop(33))
    assert np.array_equal(results, [PLAIN.load(path) for path in paths])


def test_find_images_skips_litter_and_circular_links(tmp_path):
    write_images(tmp_path, {"b": 1, "a/deep": 1, ".git": 1, "__MACOSX": 1})
    (tmp_path / "a/notes.txt").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert find_images([tmp_path]) == (
        [tmp_path / "a/deep/0.png", tmp_path / "b/0.png"],
        [str(tmp_path / "a/notes.txt")],
    )
    with pytest.raises(UserError, match="nowhere does not exist"):
        find_images([tmp_path / "nowhere"])


def test_preprocessing_survives_json():
    preprocessing = Preprocessing.configured(224, fit="pad", value_range=[0, 4095])
    assert Preprocessing(**json.loads(json.dumps(asdict(preprocessing)))) == preprocessing


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["bilinear", "bicubic"]))
def test_stretching_and_padding_show_the_whole_image_as_pillow_scales_it(width, height, interpolation):
    image = Image.fromarray(noise(0, height, width, 3) // 2 + 64)
    resample = getattr(Image.Resampling, interpolation.upper())
    stretched, padded = (
        Preprocessing.configured(16, fit=fit, interpolation=interpolation).load(image)
        for fit in ("stretch", "pad")
    )
    assert np.abs(stretched - np.asarray(image.resize((16, 16), resample), int)).max() <= 2
    rows, columns = (np.flatnonzero(padded.any(axis=(axis, 2))) for axis in (1, 0))
    assert (len(columns), len(rows)) == pytest.approx(
        np.array([width, height]) * 16 / max(width, height), abs=1
    )
    expected = np.asarray(image.resize((len(columns), len(rows)), resample), int)
    assert np.abs(padded[np.ix_(rows, columns)] - expected).max() <= 2
    assert abs(rows[0] - (15 - rows[-1])) <= 1


def deep_set(root, write, convert):
    """Writes one picture for each of six seeds, and gives them with what is read of them."""
    pictures = np.stack([noise(seed, 16, 16, 3) for seed in range(6)])
    pictures[:, 0, :2] = [[0], [255]]
    for index, picture in enumerate(pictures):
        (place := root / "ab"[index // 3]).mkdir(exist_ok=True)
        write(place / str(index), convert(picture))
    source = folder(root, image_size=16)
    assert np.array_equal(
        source.pixels[np.arange(6)], [source.preprocessing.load(root / name) for name in source.ids]
    )
    return pictures.astype(int), source.pixels[np.arange(6)]


def as_png(path, values):
    path.with_suffix(".png").write_bytes(imagecodecs.png_encode(values))


def as_tiff(**options):
    return lambda path, values: tifffile.imwrite(path.with_suffix(".tif"), values, **options)


@pytest.mark.parametrize(
    ("write", "convert"),
    [
        (as_png, lambda picture: picture.astype(np.uint16) * 16),
        (as_png, lambda picture: picture[..., 0].astype(np.uint16) * 4),
        (as_tiff(photometric="rgb", compression="lzw"), lambda picture: picture.astype(np.uint16) + 29_000),
        (
            as_tiff(photometric="rgb", planarconfig="separate"),
            lambda picture: picture.transpose(2, 0, 1) / 99,
        ),
        (as_tiff(), lambda picture: picture[..., 0].astype(np.int16) * 8 - 1024),
        (as_tiff(photometric="miniswhite"), lambda picture: 65_535 - picture[..., 0].astype(np.uint16) * 257),
        (as_tiff(photometric="rgb", extrasamples=[0]), lambda picture: picture[..., [0, 1, 2, 0]]),
        (
            as_tiff(photometric="rgb", extrasamples=[2]),
            lambda picture: np.dstack([picture, picture[..., 0] // 9]),
        ),
    ],
    ids=[
        "12-bit colour",
        "10-bit grey",
        "thermal",
        "float planes",
        "signed",
        "white is 0",
        "4 bands",
        "infrared",
    ],
)
def test_deep_images_keep_all_their_levels(write, convert, tmp_path):
    pictures, read = deep_set(tmp_path, write, convert)
    assert np.abs(read[..., 0] - pictures[..., 0]).max() <= 1


def test_one_range_comes_from_the_training_images_without_their_dead_pixels(tmp_path):
    for index, (place, top) in enumerate([("train/a", 100), ("train/b", 200), ("test/a", 5000)]):
        values = np.linspace(1000, 1000 + top, 256).round().astype(np.uint16).reshape(16, 16)
        values[5, 5 + index] = 65_535
        (tmp_path / place).mkdir(parents=True)
        saved(tmp_path / place / "0.png", values)
    source = folder(tmp_path, image_size=16)
    assert source.preprocessing.value_range == pytest.approx((1000, 1200), abs=1)
    assert source.pixels[np.arange(3)][:, -1, -1, 0].tolist() == pytest.approx([127, 255, 255], abs=1)
    assert folder(tmp_path, image_size=16, value_range=[0, 2200]).pixels[np.arange(1)][0, -1, -1, 0] == 128


def test_a_few_16_bit_images_among_8_bit_ones_keep_their_brightness(tmp_path):
    write_images(tmp_path, {"a": 3, "b": 3})
    dim = noise(0, 16, 16) // 4 + 40
    saved(tmp_path / "a" / "00.png", dim.astype(np.uint16) * 257)
    source = folder(tmp_path, image_size=16)
    assert np.array_equal(source.pixels[np.array([source.ids.index("a/00.png")])][0, ..., 0], dim)


@pytest.mark.parametrize("colours", [["white"], ["black"], ["white", "black"], ["yellow", "navy"]])
def test_strokes_on_a_transparent_ground_stay_visible(colours):
    image = Image.new("RGBA", (16, 16))
    for index, colour in enumerate(colours):
        image.paste(colour, (2, 4 + 4 * index, 14, 6 + 4 * index))
    grey = Preprocessing.configured(16, 1).load(image).astype(int)
    assert all(abs(grey[4 + 4 * index, 8] - grey[0, 0]) > 90 for index in range(len(colours)))
    assert Preprocessing(16).load(image)[0, 0].tolist() == [255] * 3  # as a format 1 model learnt it


def test_heic_is_read_upright(tmp_path):
    pillow_heif.register_heif_opener()
    upright, exif = np.asarray(Image.fromarray(noise(0, 3, 4, 3)).resize((128, 96))), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = saved(tmp_path / "IMG.HEIC", STORED[6](upright), exif=exif.tobytes(), quality=95)
    assert np.abs(PLAIN.load(path).astype(int) - PLAIN.load(upright)).mean() < 3


def test_what_is_not_read_is_named(tmp_path):
    (tmp_path / "scan.png").write_bytes(bytes(128) + b"DICM" + bytes(64))
    tifffile.imwrite(
        tmp_path / "bands.tif", noise(0, 13, 16, 16), photometric="minisblack", planarconfig="separate"
    )
    for name, words in (("scan.png", "it is DICOM"), ("bands.tif", "13 bands")):
        with pytest.raises(UserError, match=words):
            PLAIN.load(tmp_path / name)
