"""Listing a folder's files without the litter that operating systems and tools leave there."""

import os
from collections.abc import Iterator
from pathlib import Path

from losslab.errors import UserError

# HEIC cannot be read. It is here so that such photos are reported instead of passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "#recycle", "system volume information"}
    | {"lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def visible(folder: Path) -> list[os.DirEntry[str]]:
    """The folder's entries by name, without hidden and system ones."""
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if not e.name.startswith(".") and e.name.lower() not in SYSTEM_NAMES]
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
    return sorted(kept, key=lambda entry: entry.name)


def walk(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Visible files at any depth, as relative paths with slashes. Links are followed, but not in circles."""
    real = folder.resolve()
    if real in _above:
        return
    for entry in visible(folder):
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in walk(folder / entry.name, (*_above, real)))
        else:
            yield entry.name
