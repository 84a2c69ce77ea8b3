"""How well some clusters match the classes. torchmetrics' NMI would build a table of every pair of them."""

from torch import Tensor


def compare_clusters(clusters: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """NMI, with the arithmetic mean, and F1 over pairs of images."""
    both = labels * (clusters.max() + 1) + clusters
    sizes = [groups.unique(return_counts=True)[1].double() for groups in (labels, clusters, both)]
    entropy = [-(size / len(labels) * (size / len(labels)).log()).sum() for size in sizes]
    pairs = [(size * (size - 1) / 2).sum() for size in sizes]
    return {
        "nmi": (2 - 2 * entropy[2] / (entropy[0] + entropy[1])).clamp(min=0),
        "pair_f1": 2 * pairs[2] / (pairs[0] + pairs[1]),
    }
