import math

import numpy as np
import pytest
import torch

from losslab.data import feeds
from losslab.data.dataset import make_dataset
from losslab.data.folder import folder
from losslab.data.module import ImageDataModule
from losslab.data.settings import DataSettings
from losslab.errors import UserError
from tests.data.samples import source_of, write_images

SOURCE = source_of([30, 20, 9], channels=3, margin=1)


def module_of(source=SOURCE, settings=None, **options):
    settings = DataSettings(**{"name": "test", "batch_size": 16, "cutout": 2} | (settings or {}))
    options = {"seed": 0, "per_class": None, "accumulate": 1, "device": "cpu"} | options
    return ImageDataModule(make_dataset(source, settings), settings, **options)


def epoch_of(module, epoch=0):
    """Images [batches, b, C, H, W] and labels [batches, B]."""
    module.epoch = epoch
    steps = list(module.train_dataloader())
    assert len(steps) == len(module.train_dataloader())
    prepared = [module.prepare(micro) for step in steps for micro in zip(*step, strict=True)]
    assert all(images.is_contiguous(memory_format=torch.channels_last) for images, _ in prepared)
    return [torch.stack(column).cpu() for column in zip(*prepared, strict=True)]


@pytest.mark.parametrize("accumulate", [1, 2])
def test_an_epoch_shows_every_image_with_its_label(accumulate):
    settings = {"crop_padding": 0, "flip": False, "cutout": 0, "label_noise": 0.3}
    module = module_of(settings=settings, accumulate=accumulate)
    (images, labels), train = epoch_of(module), module.dataset.train
    assert len(images) == accumulate * math.ceil(len(train) / (16 * accumulate))
    seen = zip(images.flatten(0, 1).permute(0, 2, 3, 1).numpy(), labels.flatten().tolist(), strict=True)
    expected = zip(train.read(0, len(train)), train.labels.tolist(), strict=True)
    assert {(image.tobytes(), label) for image, label in seen} == {
        (image.tobytes(), label) for image, label in expected
    }


def test_batches_depend_on_the_seed_and_epoch_alone():
    state, module = torch.get_rng_state(), module_of()
    first, second = epoch_of(module, 0)[0], epoch_of(module, 1)[0]
    assert torch.equal(second, epoch_of(module_of(), 1)[0])
    assert not torch.equal(first, second)
    assert not torch.equal(first, epoch_of(module_of(seed=1))[0])
    assert torch.equal(epoch_of(module)[1], epoch_of(module_of(settings={"cutout": 0, "flip": False}))[1])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("per_class", [None, 4])
@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize("world_size", [2, 3])
def test_ranks_share_out_the_same_global_batch(per_class, scale, world_size):
    options = {"settings": {"crop_scale": scale}, "per_class": per_class}
    images, labels = epoch_of(module_of(**options))
    assert len(images) == module_of().steps_per_epoch
    for rank, share in enumerate(images.tensor_split(world_size, dim=1)):
        own_images, own_labels = epoch_of(module_of(**options, rank=rank, world_size=world_size))
        assert torch.equal(own_images, share)
        assert torch.equal(own_labels, labels)
    assert not per_class or all(batch.bincount().min() >= 4 for batch in labels)


def test_streaming_equals_residence(tmp_path, monkeypatch):
    source = folder(write_images(tmp_path, {"a": 30, "b": 30}), image_size=8)
    monkeypatch.setattr(feeds, "UPLOAD_BYTES", 7 * 8 * 8 * 3)
    resident = epoch_of(module_of(source, accumulate=2))
    monkeypatch.setattr(feeds, "CPU_RESIDENT_BYTES", 0)
    assert all(map(torch.equal, resident, epoch_of(module_of(source, accumulate=2))))


def test_trials_share_the_resident_images(tmp_path):
    source = folder(write_images(tmp_path, {"a": 5, "b": 5}), image_size=8)
    assert module_of(source)._feed.pixels is module_of(source, {"fraction": 0.5}, seed=1)._feed.pixels


@pytest.mark.parametrize(("options", "size"), [({}, 2), ({"per_class": 4}, 8), ({"world_size": 3}, 6)])
def test_a_tiny_set_gets_a_small_but_usable_batch(options, size):
    assert epoch_of(module_of(source_of([3, 3]), **options))[1].shape == (1, size)


@pytest.mark.parametrize(
    ("options", "message"), [({"per_class": 9}, "per_class=9"), ({"world_size": 9}, "9 devices")]
)
def test_too_small_a_batch_is_explained(options, message):
    with pytest.raises(UserError, match=f"data.batch_size=16 must be at least 18.*{message}"):
        module_of(**options)


def test_prepare_traces_as_one_static_graph():
    module = module_of()
    micro = tuple(part[0] for part in next(iter(module.train_dataloader())))
    traced = torch.compile(module.prepare, backend="aot_eager", fullgraph=True, dynamic=False)
    assert torch.equal(traced(micro)[0], module.prepare(micro)[0])


@pytest.mark.cuda
@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize("resident_share", [0, 0.2])
def test_a_captured_prepare_gives_the_cpus_batches(scale, resident_share, monkeypatch):
    monkeypatch.setattr(feeds, "GPU_RESIDENT_SHARE", resident_share)
    module = module_of(settings={"crop_scale": scale}, device="cuda")
    micro = tuple(part[0].clone() for part in next(iter(module.train_dataloader())))
    module.prepare(micro)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        images, _ = module.prepare(micro)
    on_cpu = epoch_of(module_of(settings={"crop_scale": scale}))[0]
    for step, expected in zip(module.train_dataloader(), on_cpu, strict=True):
        for static, part in zip(micro, step, strict=True):
            static.copy_(part[0])
        graph.replay()
        assert np.abs(images.cpu().numpy().astype(int) - expected.numpy()).max() <= 1
