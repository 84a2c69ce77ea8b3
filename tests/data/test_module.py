import math

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from losslab.data import feeds
from losslab.data.dataset import make_dataset
from losslab.data.folder import folder
from losslab.data.module import ImageDataModule, Placement, TrainingLoader
from losslab.data.settings import DataSettings
from losslab.errors import UserError
from tests.data.samples import source_of, write_images

SOURCE = source_of([30, 20, 9], channels=3, margin=1)
UNCHANGED = {"crop_padding": 0, "flip": False, "cutout": 0}


def loader_of(source=SOURCE, settings=None, *, seed=0, per_class=None, transform=None, **placement):
    settings = DataSettings(**{"batch_size": 16, "cutout": 2} | (settings or {}))
    dataset = make_dataset(source, settings)
    data = ImageDataModule(dataset, settings, seed=seed, per_class=per_class, transform=transform)
    return TrainingLoader(data, Placement(**placement))


def epoch_of(loader, epoch=0):
    """Images [batches, b, C, H, W] and labels [batches, b]; when mixing, the other labels and shares too."""
    batches = list(loader.batches(epoch))
    assert len(batches) == len(loader)
    assert all(batch[0].is_contiguous(memory_format=torch.channels_last) for batch in batches)
    return [torch.stack(column).cpu() for column in zip(*batches, strict=True)]


@pytest.mark.parametrize("accumulate", [1, 2])
def test_an_epoch_shows_every_image_with_its_label(accumulate):
    loader = loader_of(settings=UNCHANGED | {"label_noise": 0.3}, accumulate=accumulate)
    (images, labels), train = epoch_of(loader), loader.data.dataset.train
    assert len(images) == accumulate * math.ceil(len(train) / (16 * accumulate))
    seen = zip(images.flatten(0, 1).permute(0, 2, 3, 1).numpy(), labels.flatten().tolist(), strict=True)
    expected = zip(train.read(slice(None)), train.labels.tolist(), strict=True)
    assert {(image.tobytes(), label) for image, label in seen} == {
        (image.tobytes(), label) for image, label in expected
    }


EXTRAS = [
    {},
    {"settings": {"crop_scale": 0.5}},
    {"per_class": 4},
    {"settings": {"sampler": "weighted"}},
    {"settings": {"mixup": 1.0, "cutmix": 1.0}},
    {"settings": {"mixup": 1.0}, "per_class": 4},
    {"transform": v2.RandAugment()},
]


@pytest.mark.parametrize("options", EXTRAS)
def test_batches_depend_on_the_seed_and_epoch_alone(options):
    state, loader = torch.get_rng_state(), loader_of(**options)
    first, second = epoch_of(loader, 0)[0], epoch_of(loader, 1)[0]
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(second, epoch_of(loader_of(**options), 1)[0])
    assert not torch.equal(first, second)
    assert not torch.equal(first, epoch_of(loader_of(**options, seed=1))[0])


@pytest.mark.parametrize(
    "options", [{"settings": UNCHANGED}, {"settings": {"cutmix": 1.0}}, {"transform": v2.RandAugment()}]
)
def test_augmentation_leaves_the_order_alone(options):
    assert torch.equal(epoch_of(loader_of())[1], epoch_of(loader_of(**options))[1])


@pytest.mark.parametrize("options", EXTRAS)
@pytest.mark.parametrize("world_size", [2, 3])
def test_ranks_share_out_the_same_global_batch(options, world_size):
    whole = epoch_of(loader_of(**options))
    shares = [epoch_of(loader_of(**options, rank=rank, world_size=world_size)) for rank in range(world_size)]
    assert len(whole[0]) == len(loader_of())
    for expected, parts in zip(whole[:3], zip(*shares, strict=True), strict=False):
        assert torch.equal(torch.cat(parts, dim=1), expected)
    assert "per_class" not in options or all(batch.bincount().min() >= 4 for batch in whole[1])


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_a_mixed_image_is_its_share_of_its_own_and_the_rest_of_its_neighbour(kind):
    own, labels = epoch_of(loader_of(settings=UNCHANGED))
    mixed, _, other_labels, shares = epoch_of(loader_of(settings=UNCHANGED | {kind: 2.0}))
    other, share = own.roll(1, dims=1), shares[:, None, None, None, None]
    assert torch.equal(other_labels, labels.roll(1, dims=1))
    assert len(shares.unique()) > 1
    if kind == "mixup":
        assert (mixed - (share * own + (1 - share) * other)).abs().max() <= 0.501
    else:
        kept = (mixed == own).all(2)
        assert (kept | (mixed == other).all(2)).all()
        torch.testing.assert_close(kept.float().mean((1, 2, 3)), shares)


def test_the_weighted_sampler_draws_every_class_equally_often():
    loader = loader_of(source_of([900, 90, 9]), {"sampler": "weighted"})
    labels = torch.cat([epoch_of(loader, epoch)[1].flatten() for epoch in range(4)])
    assert (labels.bincount() / len(labels)).tolist() == pytest.approx([1 / 3] * 3, abs=0.03)


def test_a_transform_sees_each_image_after_the_crop_and_draws_for_each():
    plain = epoch_of(loader_of(settings=UNCHANGED))[0].flatten(0, 1)
    images = epoch_of(loader_of(settings=UNCHANGED, transform=v2.RandomInvert()))[0].flatten(0, 1)
    inverted = (images == 255 - plain).flatten(1).all(1)
    assert torch.equal(images[~inverted], plain[~inverted])
    assert 0 < inverted[:16].sum() < 16


def test_streaming_equals_residence(tmp_path, monkeypatch):
    source = folder(write_images(tmp_path, {"a": 30, "b": 30}), image_size=8)
    monkeypatch.setattr(feeds, "UPLOAD_BYTES", 7 * 8 * 8 * 3)
    resident = epoch_of(loader_of(source, accumulate=2))
    monkeypatch.setattr(feeds, "CPU_RESIDENT_BYTES", 0)
    assert all(map(torch.equal, resident, epoch_of(loader_of(source, accumulate=2))))


def test_trials_share_the_resident_images(tmp_path):
    source = folder(write_images(tmp_path, {"a": 5, "b": 5}), image_size=8)
    epoch_of(loader_of(source))
    uploads = feeds._upload.cache_info().misses
    epoch_of(loader_of(source, {"fraction": 0.5}, seed=1))
    assert feeds._upload.cache_info().misses == uploads


@pytest.mark.parametrize(("options", "size"), [({}, 2), ({"per_class": 4}, 8), ({"world_size": 3}, 2)])
def test_a_tiny_set_gets_a_small_but_usable_batch(options, size):
    assert epoch_of(loader_of(source_of([3, 3]), **options))[1].shape == (1, size)


@pytest.mark.parametrize(
    ("options", "message"), [({"per_class": 9}, "per_class=9"), ({"world_size": 9}, "9 devices")]
)
def test_too_small_a_batch_is_explained(options, message):
    with pytest.raises(UserError, match=f"data.batch_size=16 must be at least 18.*{message}"):
        loader_of(**options)


@pytest.mark.cuda
@pytest.mark.parametrize("options", EXTRAS)
@pytest.mark.parametrize("resident_share", [0, 0.2])
def test_a_gpu_gives_the_cpus_batches(options, resident_share, monkeypatch):
    monkeypatch.setattr(feeds, "GPU_RESIDENT_SHARE", resident_share)
    on_gpu, on_cpu = (epoch_of(loader_of(**options, device=torch.device(each))) for each in ("cuda:0", "cpu"))
    assert np.abs(on_gpu[0].numpy().astype(int) - on_cpu[0].numpy()).max() <= 1
    assert torch.equal(on_gpu[1], on_cpu[1])
