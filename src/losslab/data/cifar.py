"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), from the publisher's Python or binary version."""

import io
import pickle
import tarfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from losslab.data.cifar_classes import CIFAR10, CIFAR100, SUPERCLASS_OF, SUPERCLASSES
from losslab.data.images import Preprocessing
from losslab.data.published import Parts, PublishedSet
from losslab.data.source import TEST, TRAIN, Source
from losslab.errors import UserError

IMAGE_BYTES = 3 * 32 * 32


def cifar10(root: str | Path | None = None) -> Source:
    train = tuple(f"data_batch_{number}" for number in range(1, 6))
    return _Files(10, ("cifar-10-batches-py", "cifar-10-batches-bin"), train, "test_batch").open(
        root, CIFAR10
    )


def cifar100(root: str | Path | None = None, labels: str = "fine") -> Source:
    if labels not in ("fine", "coarse"):
        raise UserError(f"data.labels={labels} must be fine (100 classes) or coarse (20).")
    source = _Files(100, ("cifar-100-python", "cifar-100-binary"), ("train",), "test").open(root, CIFAR100)
    if labels == "fine":
        return source
    coarse = np.array([SUPERCLASS_OF[name] for name in CIFAR100])
    return replace(source, labels=coarse[source.labels], classes=list(SUPERCLASSES))


@dataclass(frozen=True)
class _Files:
    number: int
    folders: tuple[str, ...]
    train: tuple[str, ...]
    test: str

    def open(self, root: str | Path | None, classes: Sequence[str]) -> Source:
        files = f"cifar-{self.number}-python.tar.gz, or the {self.folders[0]}/ that it unpacks to"
        title, sizes = f"CIFAR-{self.number}", (50_000, 10_000)
        return PublishedSet(
            title, classes, Preprocessing(32), sizes, files, self._read, self._downloads
        ).open(root)

    def _downloads(self) -> list[tuple[str, str]]:
        from torchvision import datasets

        dataset = getattr(datasets, f"CIFAR{self.number}")
        return [(dataset.url, dataset.tgz_md5)]

    def _read(self, root: Path) -> Parts | None:
        for suffix, version in (("", "python"), (".bin", "binary")):
            names = [name + suffix for name in (*self.train, self.test)]
            folders = (root / place for place in ("", *self.folders))
            place = next(
                (folder for folder in folders if any((folder / name).is_file() for name in names)), None
            )
            place = place or root / f"cifar-{self.number}-{version}.tar.gz"
            if place.exists():
                *train, test = (
                    self._batch(place / name, raw) for name, raw in _contents(place, names).items()
                )
                images, labels = map(np.concatenate, zip(*train, strict=True))
                return {TRAIN: (images, labels), TEST: test}
        return None

    def _batch(self, path: Path, raw: bytes) -> tuple[np.ndarray, np.ndarray]:
        try:
            if (
                path.suffix == ".bin"
            ):  # each record: the label (CIFAR-100: coarse, then fine), then the planes
                records = np.frombuffer(raw, np.uint8).reshape(
                    -1, IMAGE_BYTES + (1 if self.number == 10 else 2)
                )
                planes, labels = records[:, -IMAGE_BYTES:], records[:, -IMAGE_BYTES - 1]
            else:
                batch = _ArrayUnpickler(io.BytesIO(raw), encoding="latin1").load()
                planes, labels = batch["data"], batch["labels" if self.number == 10 else "fine_labels"]
            planes = np.asarray(planes, np.uint8).reshape(len(labels), 3, 32, 32)
            return np.stack(list(planes.swapaxes(0, 1)), axis=-1), np.array(labels, np.int64)
        except Exception as error:  # a damaged pickle can raise anything
            raise UserError(f"{path} is damaged ({error}). Put the publisher's file there.") from error


def _contents(place: Path, names: list[str]) -> dict[str, bytes]:
    """The named files of a folder or an archive."""
    try:
        if place.is_dir():
            return {name: (place / name).read_bytes() for name in names}
        found = {}
        with tarfile.open(place, "r:gz") as archive:
            for member in archive:
                if (name := PurePosixPath(member.name).name) in names and (
                    file := archive.extractfile(member)
                ):
                    found[name] = file.read()
        return {name: found[name] for name in names}
    except (OSError, EOFError, KeyError, tarfile.TarError, zlib.error) as error:
        raise UserError(
            f"{place} is incomplete or damaged ({error}). Put the publisher's files there."
        ) from error


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and nothing else, so a file that only claims to be CIFAR cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        empty = np.empty(0)
        # The functions by which arrays pickle themselves, wherever this NumPy keeps them.
        rebuild, from_buffer = empty.__reduce__()[0], empty.__reduce_ex__(5)[0]
        allowed = {
            "_reconstruct": rebuild,
            "_frombuffer": from_buffer,
            "ndarray": np.ndarray,
            "dtype": np.dtype,
        }
        if module.partition(".")[0] == "numpy" and name in allowed:
            return allowed[name]
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the old protocol
            return str.encode
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")
