"""Image files decoded once, into a memory-mapped store that all runs and processes share.

A store only grows: `pixels` holds each image with its thumbnail, and `index` a record of which
version of which file it is. `synced` counts the images known to be on the disk. Those after them were left
by a run that was killed, and are checked against their digests before they are trusted.
"""

import errno
import hashlib
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import platformdirs
from filelock import FileLock
from rich.console import Console
from rich.progress import track

from losslab.data.images import THUMBNAIL, Decoded, Preprocessing, read_each
from losslab.data.pixels import ImageLike, UnreadableImageError
from losslab.data.source import digest
from losslab.errors import UserError
from losslab.storage.atomic import write_text

FORMAT = 2  # raise it whenever `Preprocessing.decode` would give other pixels
RECORD = np.dtype([("key", "V16"), ("digest", "<u8"), ("extent", "<f8", 2), ("extra_band", "?")])


def cache_folder() -> Path:
    return Path(os.environ.get("LOSSLAB_CACHE") or platformdirs.user_cache_dir("losslab")).expanduser()


def cache_error(error: OSError) -> UserError:
    return UserError(
        f"Cannot use the cache in {cache_folder()}: {error.strerror or error}. "
        "Set the environment variable LOSSLAB_CACHE to a writable folder with room."
    )


def _slot(preprocessing: Preprocessing) -> np.dtype:
    return np.dtype(
        [("thumbnail", "u1", (THUMBNAIL, THUMBNAIL, 1)), ("pixels", "u1", preprocessing.stored_shape)]
    )


def _append(file: IO[bytes], key: bytes, image: Decoded) -> bytes:
    """Write the image's slot, and give its record."""
    file.write(image.thumbnail.data)
    file.write(image.pixels.data)
    return np.array((key, digest(image.pixels), image.extent, image.extra_band), RECORD).tobytes()


class StoredPixels:
    """One part of some slots. The file stays open, so another process may rebuild the store meanwhile."""

    def __init__(self, file: IO[bytes], slots: np.ndarray, layout: np.dtype, part: str) -> None:
        self.shape = (len(slots), *layout[part].shape)
        self._slots, self._layout, self._part = slots, layout, part
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        # Mapped anew for each read: a lasting map would grow the process by every page it ever touched.
        mapped = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, self._layout, len(mapped) // self._layout.itemsize)[self._part][
            self._slots[rows]
        ]


@dataclass(frozen=True)
class DecodedSet:
    """The readable images, in order, and the errors of the others by their place among all."""

    pixels: StoredPixels
    thumbnails: StoredPixels
    records: np.ndarray
    errors: dict[int, UnreadableImageError]

    @classmethod
    def of(
        cls,
        file: IO[bytes],
        slots: np.ndarray,
        records: np.ndarray,
        preprocessing: Preprocessing,
        errors: dict[int, UnreadableImageError],
    ) -> "DecodedSet":
        pixels, thumbnails = (
            StoredPixels(file, slots, _slot(preprocessing), part) for part in ("pixels", "thumbnail")
        )
        return cls(pixels, thumbnails, records, errors)

    @property
    def digests(self) -> np.ndarray:
        return self.records["digest"].copy()


class Store:
    """The decoded images of one folder or manifest. Use it under its lock."""

    def __init__(self, folder: Path, preprocessing: Preprocessing) -> None:
        self.preprocessing = preprocessing
        self.slot = _slot(preprocessing)
        self.image_bytes = self.slot.itemsize
        self.pixels, self.index, self.synced = (folder / name for name in ("pixels", "index", "synced"))

    def records(self) -> np.ndarray:
        """Drop whatever a kill left half written, and return the records of the rest."""
        with self.index.open("a+b") as index, self.pixels.open("a+b") as pixels:
            index.seek(0)
            raw = index.read()
            count = min(len(raw) // RECORD.itemsize, pixels.seek(0, os.SEEK_END) // self.image_bytes)
            records = np.frombuffer(raw, RECORD, count)
            stated = self.synced.read_bytes() if self.synced.exists() else b""
            synced = int(stated) if stated.isdigit() else 0  # without it, every image is checked
            good = min(synced, count)
            pixels.seek(good * self.image_bytes)
            for expected in records["digest"][good:].tolist():
                if digest(np.frombuffer(pixels.read(self.image_bytes), self.slot)["pixels"]) != expected:
                    break
                good += 1
            for file, size in ((index, RECORD.itemsize), (pixels, self.image_bytes)):
                if file.seek(0, os.SEEK_END) != good * size:
                    file.truncate(good * size)
                if good != synced:
                    os.fsync(file.fileno())
        if good != synced:
            write_text(self.synced, str(good))
        return records[:good]

    def clear(self) -> None:
        for path in (self.synced, self.index, self.pixels):
            path.unlink(missing_ok=True)

    def add(self, files: dict[bytes, str], first_slot: int) -> dict[bytes, UnreadableImageError]:
        """Decode and append {key: path}. Returns the errors of the files that cannot be read."""
        needed, free = len(files) * self.image_bytes, shutil.disk_usage(self.pixels.parent).free
        if needed > free:
            raise UserError(
                f"Decoding {len(files):,} images at data.image_size={self.preprocessing.size} takes "
                f"{needed / 1e9:.1f} GB, but {cache_folder()} has {free / 1e9:.1f} GB free. Lower "
                "data.image_size, or set the environment variable LOSSLAB_CACHE to a folder with room."
            )
        errors, console = {}, Console(stderr=True)
        decoded = zip(files, read_each(self.preprocessing.decode, files.values()), strict=True)
        shown = track(
            decoded,
            "Decoding images",
            len(files),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        with self.index.open("ab") as index, self.pixels.open("ab") as pixels:
            for key, image in shown:
                if isinstance(image, UnreadableImageError):
                    errors[key] = image
                else:
                    index.write(_append(pixels, key, image))
            for file in (pixels, index):
                file.flush()
                os.fsync(file.fileno())
        write_text(self.synced, str(first_slot + len(files) - len(errors)))
        return errors


def _store_folder(origin: Path, preprocessing: Preprocessing) -> Path:
    identity = os.fsencode(f"{FORMAT} {origin.absolute()} {preprocessing}")
    return cache_folder() / "decoded" / hashlib.sha256(identity).hexdigest()[:16]


def decoded_count(origin: Path, preprocessing: Preprocessing) -> int:
    index = Store(_store_folder(origin, preprocessing), preprocessing).index
    return index.stat().st_size // RECORD.itemsize if index.exists() else 0


def decode_all(origin: Path, paths: Sequence[str], preprocessing: Preprocessing) -> DecodedSet:
    folder = _store_folder(origin, preprocessing)
    keys = [_version(path) for path in paths]
    store = Store(folder, preprocessing)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            records, files = store.records(), dict(zip(keys, paths, strict=True))
            known = files.keys() & records["key"].tolist()
            if len(records) > 2 * len(known):  # mostly old versions: take the space back
                store.clear()
                records, known = store.records(), set()
            errors = {}
            if new := {key: path for key, path in files.items() if key not in known}:
                errors = store.add(new, len(records))
                records = store.records()
            slot_of = {key: slot for slot, key in enumerate(records["key"].tolist())}
            slots = np.array([slot_of[key] for key in keys if key not in errors], np.int64)
            with store.pixels.open("rb") as file:
                by_place = {place: errors[key] for place, key in enumerate(keys) if key in errors}
                return DecodedSet.of(file, slots, records[slots], preprocessing, by_place)
    except OSError as error:
        raise cache_error(error) from error


def spool(images: Iterable[ImageLike], preprocessing: Preprocessing) -> DecodedSet:
    """Like `decode_all`, for images that are not kept between runs. They lie in a file with no name."""
    index, errors = bytearray(), {}
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            for place, image in enumerate(read_each(preprocessing.decode, images)):
                if isinstance(image, UnreadableImageError):
                    errors[place] = image
                else:
                    index += _append(file, b"", image)
            file.flush()
            records = np.frombuffer(index, RECORD)
            return DecodedSet.of(file, np.arange(len(records)), records, preprocessing, errors)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EROFS, errno.EACCES):  # a Dataset's own
            raise
        raise cache_error(error) from error


def _version(path: str) -> bytes:
    """Changes with the file. The change time catches an edit that restores the size and modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of many files doubles the time to reopen)
        version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    except (OSError, ValueError):
        version = "absent"  # decoding will say why
    return hashlib.sha256(os.fsencode(f"{version} {path}")).digest()[:16]
