import gzip
import hashlib
import pickle
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from torchvision import datasets

from losslab.data import fashion
from losslab.data.cifar import cifar10, cifar100
from losslab.data.cifar_classes import CIFAR10, CIFAR100
from losslab.data.fashion import fashion_mnist, fashion_sample
from losslab.errors import UserError
from tests.data.samples import dataset_of, noise, splits_of, write_images

BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
PLANES, LABELS = noise(0, 60, 3072), np.arange(60) % 10
CIFAR_IMAGES = PLANES.reshape(60, 3, 32, 32).transpose(0, 2, 3, 1)


def write_cifar10(root, protocol=2):
    folder = root / "cifar-10-batches-py"
    folder.mkdir()
    for name, planes, labels in zip(BATCHES, np.split(PLANES, 6), np.split(LABELS, 6), strict=True):
        (folder / name).write_bytes(pickle.dumps({"data": planes, "labels": labels.tolist()}, protocol))
    return folder


def pack(folder, archive):
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(folder, folder.name)
    return archive


def write_fashion(folder, suffix=".gz", labels=LABELS):
    folder.mkdir(parents=True, exist_ok=True)
    arrays = (noise(0, 60, 28, 28), labels, noise(1, 10, 28, 28), labels[:10])
    for name, array in zip(fashion.FILES, arrays, strict=True):
        raw = (
            struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            + array.astype(np.uint8).tobytes()
        )
        (folder / (name + suffix)).write_bytes(gzip.compress(raw) if suffix else raw)
    return folder


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture(autouse=True)
def served(tmp_path_factory, monkeypatch):
    """A folder served on the loopback, which stands in for the publishers."""
    folder = tmp_path_factory.mktemp("served")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.FashionMNIST, "mirrors", [address])
        for dataset in (datasets.CIFAR10, datasets.CIFAR100):
            monkeypatch.setattr(dataset, "url", address + dataset.filename)
        yield folder
        server.shutdown()


def test_the_sample_is_small_balanced_credited_and_free_of_copies():
    source = fashion_sample()
    dataset = dataset_of(source)
    assert [np.bincount(split.labels).tolist() for split in splits_of(dataset)] == [
        [500] * 10,
        [100] * 10,
        [200] * 10,
    ]
    assert len(set(source.digests)) == 8000
    assert dataset.classes == datasets.FashionMNIST.classes
    assert fashion.SAMPLE.stat().st_size < 5_000_000
    assert "Zalando" in fashion.SAMPLE.with_name("LICENSE").read_text()


@pytest.mark.parametrize("layout", ["above", "inside", "archive", "binary", "protocol 5"])
def test_cifar10_is_read_in_each_layout(tmp_path, layout):
    root, folder = tmp_path / "root", write_cifar10(tmp_path, 5 if layout == "protocol 5" else 2)
    root.mkdir()
    if layout == "archive":
        pack(folder, root / "cifar-10-python.tar.gz")
    elif layout == "binary":
        for name, records in zip(BATCHES, np.split(np.c_[LABELS, PLANES].astype(np.uint8), 6), strict=True):
            records.tofile(root / f"{name}.bin")
    else:
        root = folder if layout == "inside" else tmp_path
    source = cifar10(root)
    assert np.array_equal(source.pixels, CIFAR_IMAGES)
    assert np.array_equal(source.labels, LABELS)
    assert source.ids[49:51] == ["train/00049", "test/00000"]
    assert "not the published CIFAR-10" in source.notes[0]


@pytest.mark.parametrize("layout", ["pickles", "binary", "folders"])
def test_cifar100_has_fine_and_coarse_labels(tmp_path, layout):
    for split in ("train", "test"):
        if layout == "pickles":
            (tmp_path / split).write_bytes(
                pickle.dumps({"data": noise(0, 100, 3072), "fine_labels": list(range(100))})
            )
        elif layout == "binary":
            np.c_[np.zeros(100), range(100), noise(0, 100, 3072)].astype(np.uint8).tofile(
                tmp_path / f"{split}.bin"
            )
        else:
            write_images(tmp_path, {f"{split}/{name}": 1 for name in CIFAR100}, size=(32, 32))
    assert cifar100(tmp_path).labels.tolist() == list(range(100)) * 2
    coarse = cifar100(tmp_path, "coarse")
    assert coarse.labels[:10].tolist() == [4, 1, 14, 8, 0, 6, 7, 7, 18, 3]
    assert (coarse.classes[4], np.bincount(coarse.labels).tolist()) == ("fruit_and_vegetables", [10] * 20)
    with pytest.raises(UserError, match=r"data.labels=rough"):
        cifar100(tmp_path, "rough")


@pytest.mark.parametrize(("place", "suffix"), [("", ".gz"), ("FashionMNIST/raw", "")])
def test_fashion_mnist_is_read_in_each_layout(tmp_path, place, suffix):
    write_fashion(tmp_path / place, suffix)
    source = fashion_mnist(tmp_path)
    assert np.array_equal(source.pixels[:60, :, :, 0], noise(0, 60, 28, 28))
    assert np.array_equal(source.labels[:60], LABELS)


def test_class_folders_get_the_publishers_numbers(tmp_path):
    names = [name.replace("/", "_").lower() for name in fashion.CLASSES]
    source = fashion_mnist(
        write_images(tmp_path, {f"{split}/{name}": 1 for split in ("train", "test") for name in names})
    )
    assert [names[label] for label in source.labels] == [name.split("/")[1] for name in source.ids]
    assert source.pixels.shape == (20, 28, 28, 1)


def test_one_set_never_stands_in_for_another(tmp_path):
    with pytest.raises(UserError, match=r"does not hold CIFAR-10.*cifar-10-python\.tar\.gz"):
        cifar10(tmp_path)
    write_images(tmp_path, {f"{split}/{name}": 1 for split in ("train", "test") for name in CIFAR10})
    with pytest.raises(UserError, match="not those of CIFAR-100"):
        cifar100(tmp_path)
    with pytest.raises(UserError, match="handwritten digits"):
        fashion_mnist(write_fashion(tmp_path, labels=np.resize(fashion.FIRST_DIGITS, 60)))


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:40])])
def test_a_damaged_or_missing_file_is_named(tmp_path, damage):
    damage(write_cifar10(tmp_path) / "data_batch_3")
    with pytest.raises(UserError, match="data_batch_3"):
        cifar10(tmp_path)
    damage(write_fashion(tmp_path) / "t10k-images-idx3-ubyte.gz")
    with pytest.raises(UserError, match="t10k-images"):
        fashion_mnist(tmp_path)


def test_a_pickle_may_hold_arrays_only(tmp_path):
    (write_cifar10(tmp_path) / "test_batch").write_bytes(pickle.dumps({"data": Path("x")}))
    with pytest.raises(UserError, match="it asks for pathlib"):
        cifar10(tmp_path)


def test_sets_are_downloaded_once(tmp_path, served, monkeypatch):
    files = list(write_fashion(served).iterdir())
    archive = pack(write_cifar10(tmp_path), served / datasets.CIFAR10.filename)
    monkeypatch.setattr(datasets.FashionMNIST, "resources", [(path.name, md5(path)) for path in files])
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5(archive))
    for _ in range(2):
        assert np.array_equal(cifar10().pixels, CIFAR_IMAGES)
        assert len(fashion_mnist().ids) == 70
        for path in served.iterdir():
            path.unlink()


@pytest.mark.parametrize("corrupt", [False, True])
def test_a_failed_download_says_what_to_put_where(tmp_path, served, cache, corrupt):
    if corrupt:
        (served / datasets.CIFAR10.filename).write_bytes(b"<html>Sign in</html>")
    with pytest.raises(UserError, match=r"(?s)Cannot download CIFAR-10.*cifar-10-python\.tar\.gz") as raised:
        cifar10()
    assert str(cache / "cifar10") in str(raised.value)
    (cache / "cifar10").mkdir()
    pack(write_cifar10(tmp_path), cache / "cifar10" / datasets.CIFAR10.filename)
    assert np.array_equal(cifar10().pixels, CIFAR_IMAGES)
