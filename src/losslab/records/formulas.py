"""Scores from counts. The first axis holds the classes or clusters, and any others hold resamples."""

import numpy as np
from scipy.special import xlogy


@np.errstate(all="ignore")
def class_scores(hits: np.ndarray, claimed: np.ndarray, support: np.ndarray) -> dict[str, np.ndarray]:
    """From each class's images that it rightly got, all that it got, and all that belong to it.

    As in scikit-learn, macro-F1 is over the classes that occur or are predicted, and recall over those
    that occur.
    """
    total, recall, f1 = support.sum(0), hits / support, 2 * hits / (claimed + support)
    accuracy, chance = hits.sum(0) / total, (claimed * support).sum(0) / total**2
    spread = np.sqrt((1 - ((claimed / total) ** 2).sum(0)) * (1 - ((support / total) ** 2).sum(0)))
    return {
        "accuracy": accuracy,
        "f1": np.nansum(f1, 0) / (claimed + support > 0).sum(0),
        "kappa": (accuracy - chance) / (1 - chance),
        "balanced_accuracy": np.nansum(recall, 0) / (support > 0).sum(0),
        "worst_recall": np.fmin.reduce(recall),
        "mcc": np.where(spread > 0, (accuracy - chance) / spread, 0),
    }


@np.errstate(all="ignore")
def quadratic_kappa(squared_error: np.ndarray, claimed: np.ndarray, support: np.ndarray) -> np.ndarray:
    """`squared_error` is the sum over images of the squared distance between the two classes' numbers."""
    number, total = np.arange(len(support)), support.sum(0)
    by_chance = number**2 @ (claimed + support) - 2 * (number @ claimed) * (number @ support) / total
    return 1 - squared_error / by_chance


@np.errstate(all="ignore")
def cluster_scores(classes: np.ndarray, clusters: np.ndarray, both: np.ndarray) -> dict[str, np.ndarray]:
    """NMI, with the arithmetic mean, and F1 over pairs of images. From the sizes of each, and of their
    overlaps.
    """
    total = classes.sum(0)
    entropy = [-xlogy(sizes / total, sizes / total).sum(0) for sizes in (classes, clusters, both)]
    pairs = [(sizes * (sizes - 1) / 2).sum(0) for sizes in (classes, clusters, both)]
    return {
        "nmi": np.maximum(2 - 2 * entropy[2] / (entropy[0] + entropy[1]), 0),
        "pair_f1": 2 * pairs[2] / (pairs[0] + pairs[1]),
    }
