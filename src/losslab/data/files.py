"""Listing a folder's files without the litter that operating systems and tools leave there."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from losslab.errors import UserError
from losslab.phrases import listing, some

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
# Images too, in formats that are named instead of read.
OTHER_FORMATS = {
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "DICOM"),
    **dict.fromkeys((".nii", ".nii.gz"), "NIfTI"),
    **dict.fromkeys((".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"), "camera raw"),
    **dict.fromkeys((".svs", ".ndpi", ".czi", ".nd2", ".lif"), "a microscope's own format"),
    **dict.fromkeys((".fits", ".fit"), "FITS"),
    **dict.fromkeys((".mp4", ".mov", ".avi", ".mkv"), "video"),
    **{f".{name.lower()}": name for name in ("SVG", "PSD", "EXR", "JXL", "TGA", "NPY", "PDF")},
}
SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "#recycle", "system volume information"}
    | {"lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def other_format(name: str) -> str | None:
    return next((kind for suffix, kind in OTHER_FORMATS.items() if name.lower().endswith(suffix)), None)


def by_kind(names: Sequence[str]) -> str:
    """The commonest suffixes with their counts, and the first names."""
    kinds = Counter((PurePath(name).suffix.lower() or "with no suffix", other_format(name)) for name in names)
    shown = (
        f"{count:,} {suffix}" + (f" ({kind})" if kind else "")
        for (suffix, kind), count in kinds.most_common(5)
    )
    return f"{listing(shown)}: {some(names, 3)}"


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
