import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms.v2 import functional as reference

from losslab.data import augment
from losslab.data.augment import Augmentation
from losslab.data.images import Preprocessing
from losslab.data.settings import DataSettings
from losslab.errors import UserError
from tests.data.samples import noise


def by_torchvision(image, draw, chosen):
    top, left, height, width, shift_y, shift_x, flip, hole_y, hole_x = draw
    size, padding, image = chosen.preprocessing.size, chosen.crop_padding, image.permute(2, 0, 1).float()
    if chosen.crop_scale < 1:
        image = reference.resized_crop(image, top, left, height, width, [size, size], antialias=False)
    image = reference.center_crop(image, [size, size])
    image = reference.horizontal_flip(image) if flip else image
    image = reference.crop(
        reference.pad(image, [padding]), padding + shift_y, padding + shift_x, size, size
    ).clone()
    image[:, max(hole_y, 0) : hole_y + chosen.cutout, max(hole_x, 0) : hole_x + chosen.cutout] = 0
    return image.permute(1, 2, 0)


@given(
    st.sampled_from([1, 3]),
    st.integers(0, 2),
    st.sampled_from([1, 0.1]),
    st.integers(0, 5),
    st.booleans(),
    st.integers(0, 7),
)
def test_a_batch_equals_torchvision_image_by_image(channels, margin, scale, padding, flip, cutout):
    chosen = Augmentation(Preprocessing(12, channels, margin), scale, padding, flip, cutout)
    stored = torch.from_numpy(noise(0, 9, 12 + 2 * margin, 12 + 2 * margin, channels))
    draws = torch.from_numpy(chosen.draw(9, np.random.default_rng(padding)))
    pairs = list(zip(stored, draws.tolist(), strict=True))
    expected = torch.stack([by_torchvision(image, draw, chosen) for image, draw in pairs])
    assert (chosen.finish(chosen.frame(stored, draws), draws) - expected).abs().max() <= 0.51
    if chosen.resizes:
        singly = torch.stack([chosen.frame_one(image, draw) for image, draw in pairs])
        assert (chosen.finish(singly, draws) - expected).abs().max() <= 1.1


def test_draws_cover_their_ranges_evenly():
    draws = (
        Augmentation(Preprocessing(224, 3, 16), 0.35, 4, True, 16).draw(20_000, np.random.default_rng(0)).T
    )
    for shift in (augment.SHIFT_Y, augment.SHIFT_X):
        assert np.bincount(draws[shift] + 4) / 20_000 == pytest.approx([1 / 9] * 9, abs=0.01)
    assert draws[augment.FLIP].mean() == pytest.approx(0.5, abs=0.02)
    for start, length in ((augment.TOP, augment.HEIGHT), (augment.LEFT, augment.WIDTH)):
        assert (draws[start].min(), (draws[start] + draws[length]).max()) == (0, 256)
    area = draws[augment.HEIGHT] * draws[augment.WIDTH] / 256**2
    assert (area.min(), area.max()) == pytest.approx((0.35, 1), abs=0.01)


@pytest.mark.parametrize(("size", "expected"), [(32, (1, 4)), (224, (0.35, 0))])
def test_the_default_crop_suits_the_image_size(size, expected):
    chosen = Augmentation.of(DataSettings(name="test"), Preprocessing(size))
    assert (chosen.crop_scale, chosen.crop_padding) == expected


@pytest.mark.parametrize("key", ["cutout", "crop_padding"])
def test_an_augmentation_may_not_hide_the_whole_image(key):
    with pytest.raises(UserError, match=f"data.{key}=32 must be less"):
        Augmentation.of(DataSettings(name="test", **{key: 32}), Preprocessing(32))
