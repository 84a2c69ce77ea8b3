"""Labelled images to score a stored model on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from losslab.data.folder import list_folder
from losslab.data.manifest import list_manifest
from losslab.data.selection import Selection
from losslab.errors import UserError


def read_labelled(
    path: str | Path, classes: Sequence[str], options: Mapping[str, Any] | None = None, *, whole: bool = False
) -> tuple[list[Path], np.ndarray]:
    """The files of a class folder or a manifest, and their indices in `classes`.

    Unless `whole`, data that has splits gives its test split, or failing that its validation split.
    `options` are the settings of data=manifest or data=folder.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    options = dict(options or {})
    listing = (
        list_folder(path, Selection.among(options)[0])
        if path.is_dir()
        else list_manifest(options | {"manifest": path})
    )
    last = max(entry.split for entry in listing.entries)
    listing = replace(
        listing, entries=sorted(entry for entry in listing.entries if whole or entry.split == last)
    )
    index_of = {name: index for index, name in enumerate(classes)}
    for index, name in enumerate(classes):  # a folder's name cannot hold a slash
        index_of.setdefault(name.replace("/", "_"), index)
    return [listing.root / entry.id for entry in listing.entries], listing.indices(
        index_of, "the model's classes"
    )
