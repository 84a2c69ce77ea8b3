"""Drawing a stratified share of the images."""

from collections import Counter

import numpy as np


def rank_in_class(labels: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier entries have its label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return ranks


def keep_per_class(labels: np.ndarray, quotas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of quotas[c] random images of each class c. Smaller quotas give subsets of larger ones."""
    order = rng.permutation(len(labels))
    kept = np.empty(len(labels), bool)
    kept[order] = rank_in_class(labels[order]) < quotas[labels[order]]
    return kept


def apportion(counts: np.ndarray, total: int) -> np.ndarray:
    """Share `total` among the classes in proportion to `counts`, after one for each class that has any."""
    first = np.minimum(counts, 1)
    shares = (counts - first) * (total - first.sum()) / (counts - first).sum()
    quotas = np.floor(shares).astype(np.int64)
    quotas[np.argsort(quotas - shares, kind="stable")[: total - first.sum() - quotas.sum()]] += 1
    return first + quotas


def hold_out(
    labels: np.ndarray, units: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A mask of about targets[c] images of each class c, which never divides a unit or empties a class.

    Rare classes choose first, since they have the fewest units to choose from.
    """
    counts = np.bincount(labels, minlength=len(targets))
    units = np.unique(units, return_inverse=True)[1]
    cells, sizes = np.unique(units * len(counts) + labels, return_counts=True)
    cell_units, cell_classes = np.divmod(cells, len(counts))
    bounds = np.searchsorted(cell_units, np.arange(units.max() + 2)).tolist()
    content = list(zip(cell_classes.tolist(), sizes.tolist(), strict=True))
    total, wanted, held = counts.tolist(), targets.tolist(), [0] * len(counts)
    chosen = np.zeros(len(bounds) - 1, bool)

    def take(unit: int, *, only_if_closer: bool) -> bool:
        members = content[bounds[unit] : bounds[unit + 1]]
        if chosen[unit] or any(held[c] + size >= total[c] for c, size in members):
            return False
        # The change in the squared misses, each relative to its class's size.
        change = sum(size * (2 * (held[c] - wanted[c]) + size) / total[c] ** 2 for c, size in members)
        if only_if_closer and change >= 0:
            return False
        for c, size in members:
            held[c] += size
        chosen[unit] = True
        return True

    shuffled = rng.permutation(len(cells))
    shuffled = shuffled[np.argsort(cell_classes[shuffled], kind="stable")]
    by_class = np.split(shuffled, np.searchsorted(cell_classes[shuffled], np.arange(1, len(counts))))
    for c in np.argsort(counts, kind="stable").tolist():
        for unit in cell_units[by_class[c]].tolist():
            if held[c] >= wanted[c]:
                break
            take(unit, only_if_closer=True)
        if not held[c]:
            smallest_first = by_class[c][np.argsort(sizes[by_class[c]], kind="stable")]
            any(take(unit, only_if_closer=False) for unit in cell_units[smallest_first].tolist())
    return chosen[units]


def deal(labels: np.ndarray, units: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each image's fold, with every class spread as evenly as its units allow.

    A unit that holds the whole of some class gets the fold −1, since that class must be trained on.
    """
    counts, units = np.bincount(labels).tolist(), np.unique(units, return_inverse=True)[1]
    members: list[Counter[int]] = [Counter() for _ in range(units.max() + 1)]
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        members[unit][label] += 1
    held, sizes, fold_of = [[0] * folds for _ in counts], [0] * folds, np.full(len(members), -1)
    weights = [max(size / counts[c] for c, size in each.items()) for each in members]
    for unit in sorted(rng.permutation(len(members)).tolist(), key=lambda unit: -weights[unit]):
        if weights[unit] < 1:  # the heaviest first, each to where its classes have the least
            content = members[unit].items()
            crowding = [
                sum(size * held[c][fold] / counts[c] ** 2 for c, size in content) for fold in range(folds)
            ]
            fold_of[unit] = fold = min(zip(crowding, sizes, range(folds), strict=True))[2]
            for c, size in content:
                held[c][fold] += size
                sizes[fold] += size
    return fold_of[units]
