"""The order of an epoch's images: indices [batches, batch_size] into the training split."""

import numpy as np

from losslab.data.splits import rank_in_class


def shuffled(count: int, batches: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Every image once. The last batches are filled up with the epoch's first images."""
    return np.resize(rng.permutation(count), (batches, batch_size))


def weighted(labels: np.ndarray, batches: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Each image is of a class drawn at random, so that rare classes come up as often as common ones."""
    classes, labels = np.unique(labels, return_inverse=True)
    return _fill(rng.integers(len(classes), size=batches * batch_size), labels, rng).reshape(batches, -1)


def class_balanced(
    labels: np.ndarray, batches: int, batch_size: int, per_class: int, rng: np.random.Generator
) -> np.ndarray:
    """Batches made of runs of `per_class` images of one class, with every class equally likely.

    A class gets a second run only when every class has one. What is left of `batch_size` lengthens the
    runs, so no image is alone in its class.
    """
    classes, labels = np.unique(labels, return_inverse=True)
    runs = batch_size // per_class
    chosen = [rng.choice(len(classes), min(runs, len(classes)), replace=False) for _ in range(batches)]
    run_of_slot = np.arange(batch_size) * runs // batch_size
    slots = np.stack(chosen)[:, run_of_slot % len(classes)].ravel()
    return _fill(slots, labels, rng).reshape(batches, batch_size)


def _fill(slots: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An image of each slot's class. An image recurs only once its whole class has been shown."""
    counts = np.bincount(labels)
    queue = rng.permutation(len(labels))
    queue = queue[np.argsort(labels[queue], kind="stable")]
    starts = np.cumsum(counts) - counts
    return queue[starts[slots] + rank_in_class(slots) % counts[slots]]


def spread_rows(labels: np.ndarray, limit: int) -> np.ndarray:
    """About `limit` rows at even steps through each class, so that every class keeps its share."""
    step = max(1.0, len(labels) / limit)
    order = np.argsort(labels, kind="stable")
    classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return np.sort(np.concatenate([rows[np.arange(0, len(rows), step).astype(int)] for rows in classes]))
