"""Identical images, which would leak answers from one split into another."""

import numpy as np

from losslab.data.source import SPLIT_NAMES, Source
from losslab.errors import UserError
from losslab.phrases import lines

SHOWN = 50


def settle_copies(source: Source, policy: str) -> tuple[np.ndarray, list[str]]:
    """Apply `data.duplicates` to the given splits. Returns a mask of the images to use, and notes."""
    usable, notes = np.ones(len(source.labels), bool), []
    order = np.lexsort((-source.splits, source.digests))
    starts = np.r_[True, source.digests[order][1:] != source.digests[order][:-1]]
    original = np.empty_like(order)  # of each image's copies, the one in the latest split
    original[order] = order[starts][np.cumsum(starts) - 1]

    if len(disputed := np.flatnonzero(source.labels != source.labels[original])):
        pair = f"{source.ids[disputed[0]]} and {source.ids[original[disputed[0]]]}"
        notes.append(f"{len(disputed):,} image(s) have an identical copy in another class, such as {pair}.")
    leaks = np.flatnonzero(source.splits != source.splits[original])
    if not len(leaks):
        return usable, notes
    problem = f"{len(leaks):,} image(s) have an identical copy in another split"
    if policy == "keep":
        return usable, [*notes, f"{problem}; data.duplicates=drop leaves them out."]
    if policy == "drop":
        usable[leaks] = False
        return usable, [*notes, f"{problem}, and were left out."]
    pairs = [
        " = ".join(f"{source.ids[i]} ({SPLIT_NAMES[source.splits[i]]})" for i in (leak, original[leak]))
        for leak in leaks[:SHOWN]
    ]
    more = [f"and {len(leaks) - SHOWN:,} more"] if len(leaks) > SHOWN else []
    raise UserError(
        f"{problem}, which would inflate the scores:{lines(pairs + more)}\n"
        "Set data.duplicates=drop to leave out the first file of each pair."
    )


def inseparable(source: Source) -> np.ndarray:
    """A number per image, shared by copies, by members of a group, and by whatever those link."""
    _, first, copies = np.unique(source.digests, return_index=True, return_inverse=True)
    if source.groups is None:
        return first[copies]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(copies)
    nodes = count + int(source.groups.max()) + 1
    edges = (np.tile(np.arange(count), 2), np.r_[first[copies], count + source.groups])
    graph = coo_array((np.ones(2 * count, bool), edges), shape=(nodes, nodes))
    return connected_components(graph, directed=False)[1][:count]
