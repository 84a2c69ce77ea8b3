import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from losslab.data import near_copies
from losslab.data.copies import likeness
from losslab.data.fashion import fashion_sample
from losslab.data.folder import folder
from losslab.data.source import TRAIN, from_arrays
from losslab.errors import UserError
from tests.data.samples import dataset_of, save_all, scene, splits_of


def resaved(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=70)
    return Image.open(buffer)


SAME = {
    "re-saved": resaved,
    "smaller": lambda image: image.resize((60, 60)),
    "larger": lambda image: image.resize((200, 150)),
}
NEAR = {
    "mirrored": ImageOps.mirror,
    "shifted": lambda image: image.crop((4, 2, 96, 96)),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "darker": lambda image: image.point(lambda level: 255 * (level / 255) ** 1.8),
}


def opened(root, **settings):
    return dataset_of(folder(root, image_size=32), near_copies=True, **settings)


@pytest.mark.parametrize("change", SAME | NEAR)
def test_drawn_splits_keep_an_image_with_its_near_copy_and_join_no_others(change, tmp_path):
    images = {f"{seed % 2}/{seed}.a.png": scene(seed, 96) for seed in range(40)}
    images |= {name.replace(".a", ".b"): (SAME | NEAR)[change](image) for name, image in images.items()}
    dataset = opened(save_all(tmp_path, images))
    assert [len({name.partition(".")[0] for name in split.ids}) for split in splits_of(dataset)] == [30, 4, 6]
    assert len(set(dataset.likeness.near)) == 40


@pytest.mark.parametrize("change", SAME | NEAR)
def test_in_given_splits_only_resaved_or_resized_copies_are_duplicates(change, tmp_path):
    images = {
        f"{'test' if seed < 8 else 'train'}/{seed % 2}/{seed}.png": scene(seed, 96) for seed in range(40)
    }
    save_all(tmp_path, images | {"train/0/copy.png": (SAME | NEAR)[change](scene(0, 96))})
    if change in SAME:
        with pytest.raises(UserError, match=r"train/0/copy\.png \(train\) = test/0/0\.png"):
            opened(tmp_path)
        assert sum(map(len, splits_of(opened(tmp_path, duplicates="drop")))) == 40
    else:
        assert "1 image(s) have a near-copy in another given split" in opened(tmp_path).notes[0]


def test_roboflows_copies_go_by_their_names(tmp_path):
    names = [f"{seed % 2}/photo{seed % 20}_jpg.rf.{seed:032x}.jpg" for seed in range(60)]
    dataset = opened(save_all(tmp_path, {name: scene(seed) for seed, name in enumerate(names)}))
    assert sum(len({name.partition(".")[0] for name in split.ids}) for split in splits_of(dataset)) == 20


def test_a_long_burst_of_frames_stays_together():
    rng = np.random.default_rng(0)
    burst = np.asarray(scene(999, 32)) + rng.normal(0, 1, (40, 32, 32, 3))
    images = np.concatenate([burst.clip(0, 255).astype(np.uint8), [scene(seed, 32) for seed in range(460)]])
    alike = likeness(from_arrays({TRAIN: (images, np.arange(500) % 2)}, "ab"), near=True).near
    assert set(alike[:40]) == {0}


def test_clothes_that_all_look_alike_still_split_evenly_and_copies_are_found_among_cells(monkeypatch):
    monkeypatch.setattr(near_copies, "ALL_PAIRS", 2000)
    sample = fashion_sample()
    images, labels = (np.concatenate([each, each[:200]]) for each in (sample.pixels, sample.labels))
    images[-200:] = np.roll(images[-200:, :, ::-1], 1, axis=1)
    dataset = dataset_of(from_arrays({TRAIN: (images, labels)}, sample.classes), near_copies=True)
    assert np.mean(dataset.likeness.near[-200:] == dataset.likeness.near[:200]) > 0.95
    assert np.bincount(dataset.likeness.near).max() < 20
    assert np.bincount(dataset.test.labels) == pytest.approx(0.15 * np.bincount(labels), abs=2)


def test_the_search_is_cached_and_a_damaged_cache_is_made_again(tmp_path, cache, monkeypatch):
    save_all(tmp_path, {f"{seed % 2}/{seed}.png": scene(seed // 4).rotate(seed % 4) for seed in range(40)})
    first = opened(tmp_path).fingerprint
    with monkeypatch.context() as patch:
        patch.delattr(near_copies, "_search")
        assert opened(tmp_path).fingerprint == first
    next(cache.glob("near_copies/*")).write_bytes(b"")
    assert opened(tmp_path).fingerprint == first
