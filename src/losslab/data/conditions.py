"""Harder training sets made from easy ones: a long tail, fewer images, wrong labels."""

import numpy as np

from losslab.data.splits import keep_per_class


def tail_counts(largest: int, classes: int, imbalance: float) -> np.ndarray:
    """floor(largest · imbalance^(−c / (classes − 1))) for each rank c, and at least 1 (Cui et al. 2019)."""
    exact = largest * float(imbalance) ** -np.linspace(0, 1, classes)
    return np.maximum(np.floor(exact + 1e-9), 1).astype(np.int64)


def share_of(counts: np.ndarray, fraction: float) -> np.ndarray:
    """That fraction of each class, rounded, and at least 1."""
    return np.maximum(np.rint(counts * fraction), 1).astype(np.int64)


def corrupt(labels: np.ndarray, classes: int, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Move round(rate · n) labels to another class, chosen uniformly. One image per class keeps its label."""
    spared = keep_per_class(labels, np.ones(classes, np.int64), rng)
    wrong = rng.permutation(np.flatnonzero(~spared))[: round(rate * len(labels))]
    noisy = labels.copy()
    noisy[wrong] = (labels[wrong] + rng.integers(1, classes, len(wrong))) % classes
    return noisy
