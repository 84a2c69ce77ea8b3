"""How well k-means finds the classes in the embeddings."""

import torch
from torch import Tensor
from torchmetrics.functional.clustering import normalized_mutual_info_score

from losslab.metrics.kmeans import kmeans


def cluster_scores(unit: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """NMI and pair-F1 of unit-length embeddings [N, D], with k the number of classes among `labels`."""
    k = len(labels.unique())
    return compare_clusters(kmeans(unit, k).cpu(), labels.cpu()) if k > 1 else {}


def compare_clusters(clusters: Tensor, labels: Tensor) -> dict[str, Tensor]:
    both = labels * (clusters.max() + 1) + clusters
    with torch.sparse.check_sparse_tensor_invariants():  # torch warns unless this is chosen
        nmi = normalized_mutual_info_score(clusters, labels, average_method="arithmetic")
    return {"nmi": nmi, "pair_f1": 2 * _pairs(both) / (_pairs(labels) + _pairs(clusters))}


def _pairs(groups: Tensor) -> Tensor:
    sizes = groups.unique(return_counts=True)[1].double()
    return (sizes * (sizes - 1) / 2).sum()
