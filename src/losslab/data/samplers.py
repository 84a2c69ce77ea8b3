"""The order of an epoch's images: indices [batches, batch_size] into the training split."""

import numpy as np

from losslab.data.splits import rank_in_class


def shuffled(count: int, batches: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Every image once. The last batches are filled up with the epoch's first images."""
    return np.resize(rng.permutation(count), (batches, batch_size))


def class_balanced(
    labels: np.ndarray, batches: int, batch_size: int, per_class: int, rng: np.random.Generator
) -> np.ndarray:
    """Batches made of runs of `per_class` images of one class, with every class equally likely.

    A class gets a second run only when every class has one. What is left of `batch_size` lengthens the
    runs, so no image is alone in its class. An image recurs only once its whole class has been shown.
    """
    classes, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    runs = batch_size // per_class
    chosen = [rng.choice(len(classes), min(runs, len(classes)), replace=False) for _ in range(batches)]
    run_of_slot = np.arange(batch_size) * runs // batch_size
    slots = np.stack(chosen)[:, run_of_slot % len(classes)].ravel()

    queue = rng.permutation(len(labels))
    queue = queue[np.argsort(labels[queue], kind="stable")]
    starts = np.cumsum(counts) - counts
    return queue[starts[slots] + rank_in_class(slots) % counts[slots]].reshape(batches, batch_size)
