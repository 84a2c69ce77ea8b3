"""Copies and near-copies, which would leak answers from one split into another."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from losslab.data.source import SPLIT_NAMES, Source
from losslab.errors import UserError
from losslab.phrases import lines

SHOWN = 50
ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{16,}\.\w+$")


@dataclass(frozen=True, eq=False)
class Likeness:
    """Each array has a number for each image, which it shares with..."""

    copy: np.ndarray  # ...its identical, re-saved or resized copies
    near: np.ndarray  # ...those, and its near-copies
    unit: np.ndarray  # ...those, the members of its group, and whatever all these link


@lru_cache(maxsize=4)
def likeness(source: Source, *, near: bool) -> Likeness:
    copy = alike = _first_of_equals(source.digests)
    if near:
        from losslab.data.near_copies import near_copies  # loads torch

        pairs = near_copies(source)
        copy = _joined(copy, pairs.rows[pairs.same])
        names = [found[1] if (found := ROBOFLOW_COPY.search(name)) else f"/{name}" for name in source.ids]
        # Chains of look-alikes must stay small enough to be dealt out among the splits.
        largest = max(6, min(len(copy) // 10, 100 + len(copy) // 200))
        alike = _joined(_joined(copy, _ties(np.array(names, object))), pairs.rows[~pairs.same], largest)
    if source.groups is None:
        return Likeness(copy, alike, alike)
    return Likeness(copy, alike, _joined(alike, _ties(source.groups)))


def _first_of_equals(values: np.ndarray) -> np.ndarray:
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return first[which]


def _ties(values: np.ndarray) -> np.ndarray:
    first = _first_of_equals(values)
    return np.c_[first, np.arange(len(first))][first != np.arange(len(first))]


def _joined(first: np.ndarray, pairs: np.ndarray, largest: float = np.inf) -> np.ndarray:
    """Merge the sets that `pairs` link, in that order. A set is named by its first row."""
    parent, size = first.tolist(), np.bincount(first, minlength=len(first)).tolist()

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    for pair in pairs.tolist():
        one, other = sorted(map(root, pair))
        if one != other and size[one] + size[other] <= largest:
            parent[other] = one
            size[one] += size[other]
    return np.array([root(row) for row in range(len(parent))])


def _latest(source: Source, sets: np.ndarray) -> np.ndarray:
    """For each image, the one of its set that lies in the latest split."""
    order = np.argsort(-source.splits, kind="stable")
    latest = np.empty_like(order)
    latest[order] = order[_first_of_equals(sets[order])]
    return latest


def settle_copies(source: Source, alike: Likeness, policy: str) -> tuple[np.ndarray, list[str]]:
    """Apply `data.duplicates` to the given splits. Returns a mask of the images to use, and notes."""
    original, relative, notes = _latest(source, alike.copy), _latest(source, alike.near), []
    leaking = source.splits != source.splits[original]
    for found, other, what in (
        (source.labels != source.labels[original], original, "a copy in another class"),
        (
            (source.splits != source.splits[relative]) & ~leaking,
            relative,
            "a near-copy in another given split",
        ),
    ):
        if len(rows := np.flatnonzero(found)):
            notes.append(
                f"{len(rows):,} image(s) have {what}, such as {source.ids[rows[0]]} and "
                f"{source.ids[other[rows[0]]]}."
            )
    leaks = np.flatnonzero(leaking)
    problem = f"{len(leaks):,} image(s) have an identical, re-saved or resized copy in another split"
    if not len(leaks) or policy == "keep":
        return np.ones_like(leaking), notes + [f"{problem}; data.duplicates=drop leaves them out."] * bool(
            len(leaks)
        )
    if policy == "drop":
        return ~leaking, [*notes, f"{problem}, and were left out."]
    pairs = [
        " = ".join(f"{source.ids[i]} ({SPLIT_NAMES[source.splits[i]]})" for i in (leak, original[leak]))
        for leak in leaks[:SHOWN]
    ]
    more = [f"and {len(leaks) - SHOWN:,} more"] if len(leaks) > SHOWN else []
    raise UserError(
        f"{problem}, which would inflate the scores:{lines(pairs + more)}\n"
        "Set data.duplicates=drop to leave out the first file of each pair."
    )
