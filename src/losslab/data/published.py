"""Finding a published set: in `data.root`, in the cache, or by downloading it."""

import http.client
import socket
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from losslab.data.cache import cache_error, cache_folder
from losslab.data.folder import list_folder, split_folders
from losslab.data.images import Preprocessing
from losslab.data.listing import load, location
from losslab.data.names import simplified
from losslab.data.source import TEST, TRAIN, Source, from_arrays
from losslab.errors import UserError
from losslab.phrases import lines, some

TIMEOUT_SECONDS = 30
Parts = dict[int, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class PublishedSet:
    title: str
    classes: Sequence[str]
    preprocessing: Preprocessing
    sizes: tuple[int, int]  # training and test images
    files: str  # the publisher's files, in words
    read: Callable[[Path], Parts | None]  # None if those files are not in the folder
    downloads: Callable[[], list[tuple[str, str]]]  # (address, MD5)

    def open(self, root: str | Path | None) -> Source:
        folder = self._cached() if root is None else location("root", root)
        if not folder.is_dir():
            raise UserError(f"data.root={root} is a file. Give the folder that holds {self.files}.")
        parts = self.read(folder)
        source = self._from_class_folders(folder) if parts is None else self._from_parts(folder, parts)
        found = tuple(int(np.sum(source.splits == split)) for split in (TRAIN, TEST))
        if found == self.sizes:
            return source
        note = (
            f"This is not the published {self.title}: {folder} has {found[0]:,} training and "
            f"{found[1]:,} test images, not {self.sizes[0]:,} and {self.sizes[1]:,}."
        )
        return replace(source, notes=[note, *source.notes])

    def _from_parts(self, folder: Path, parts: Parts) -> Source:
        shape = (self.preprocessing.size, self.preprocessing.size, self.preprocessing.channels)
        for images, labels in parts.values():
            in_range = len(labels) and labels.min() >= 0 and labels.max() < len(self.classes)
            if images.shape != (len(labels), *shape) or not in_range:
                raise UserError(f"The files in {folder} are damaged, or are not {self.title}. Replace them.")
        return from_arrays(parts, self.classes)

    def _from_class_folders(self, folder: Path) -> Source:
        if not split_folders(folder).keys() >= {TRAIN, TEST}:
            raise UserError(
                f"{folder} does not hold {self.title}. It needs {self.files}; or train/ and test/ with a "
                "folder per class. Without data.root, the set is downloaded."
            )
        listing = list_folder(folder)
        published = {simplified(name): index for index, name in enumerate(self.classes)}
        names = sorted({entry.label for entry in listing.entries if entry.split == TRAIN})
        if sorted(map(simplified, names)) != sorted(published):
            raise UserError(
                f"The classes in {folder} ({some(names)}) are not those of {self.title} "
                f"({some(self.classes)}). For other images, use data=folder."
            )
        source = load(listing, self.preprocessing)
        renumbered = np.array([published[simplified(name)] for name in source.classes])
        return replace(source, labels=renumbered[source.labels], classes=self.classes)

    def _cached(self) -> Path:
        """The set's folder in the cache. A download appears whole, so only an empty folder needs one."""
        folder = cache_folder() / simplified(self.title)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not (folder.is_dir() and any(folder.iterdir())):
                    self._download(folder)
        except OSError as error:
            raise cache_error(error) from error
        return folder

    def _download(self, folder: Path) -> None:
        from torchvision.datasets.utils import download_url, extract_archive

        downloads, timeout = self.downloads(), socket.getdefaulttimeout()
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".download-") as scratch:
            staging = Path(scratch, folder.name)
            socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torchvision sets none, and would wait for ever
            try:
                for address, md5 in downloads:
                    download_url(address, staging, md5=md5)
            except (OSError, RuntimeError, http.client.HTTPException) as error:
                raise UserError(
                    f"Cannot download {self.title}: {str(error).rstrip('.')}. Fetch on another machine:"
                    f"{lines([address for address, _ in downloads])}\n"
                    f"and put the download in {folder}, or in any folder that you give as data.root."
                ) from error
            finally:
                socket.setdefaulttimeout(timeout)
            for archive in list(staging.glob("*.tar.gz")):
                extract_archive(archive, remove_finished=True)
            staging.replace(folder)
