"""NMI, pair-F1 and Recall@K: losslab beside scikit-learn and faiss, on the same unit-length embeddings.

The embeddings are overlapping Gaussian classes, unless --embeddings names an .npz with `points` and `labels`.
k-means is judged by its mean squared distance, where lower is better. The peers run at their defaults.
"""

import argparse
import resource
import statistics
import time

import numpy as np
import torch
import torch.nn.functional as F

from losslab.metrics.classification import compare_clusters
from losslab.metrics.kmeans import kmeans
from losslab.metrics.retrieval import neighbour_ranks
from losslab.metrics.scores import details
from losslab.models.classifier import Head
from losslab.training.evaluation import Evaluation
from losslab.training.gather import Embedded


def ours(points, labels, k, seed):
    points, labels = torch.from_numpy(points), torch.from_numpy(labels)
    clusters = kmeans(points, k, seed)
    scores, ranks = compare_clusters(clusters, labels), neighbour_ranks(points, labels)
    return clusters.numpy(), float(scores["nmi"]), float((ranks == 0).float().mean())


def peer_scores(clusters, neighbours, labels):
    from sklearn.metrics import normalized_mutual_info_score, pair_confusion_matrix

    pair_confusion_matrix(labels, clusters)
    recalls = [(labels[neighbours[:, :k]] == labels[:, None]).any(1).mean() for k in (1, 2, 4, 8)]
    return clusters, normalized_mutual_info_score(labels, clusters), recalls[0]


def scikit_learn(points, labels, k, seed):
    from sklearn.cluster import KMeans
    from sklearn.neighbors import NearestNeighbors

    neighbours = NearestNeighbors(n_neighbors=8).fit(points).kneighbors(return_distance=False)
    return peer_scores(KMeans(k, random_state=seed).fit_predict(points), neighbours, labels)


def with_faiss(points, labels, k, seed):
    import faiss

    means = faiss.Kmeans(points.shape[1], k, seed=seed, min_points_per_centroid=1)
    means.train(points)
    neighbours = faiss.knn(points, points, 9, faiss.METRIC_INNER_PRODUCT)[1][:, 1:]
    return peer_scores(means.assign(points)[1], neighbours, labels)


def made_up(count, width, classes):
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(count) % classes
    latent = torch.randn(classes, 32, generator=generator)[labels] + 1.3 * torch.randn(
        count, 32, generator=generator
    )
    return F.normalize((latent @ torch.randn(32, width, generator=generator)).relu_()).numpy(), labels.numpy()


def race(name, points, labels, repeats):
    found = {contender: [] for contender in (ours, scikit_learn, with_faiss)}
    for seed in range(repeats + 1):
        for contender, runs in found.items():
            began = time.perf_counter()
            clusters, nmi, recall = contender(points, labels, len(set(labels)), seed)
            seconds = time.perf_counter() - began
            cost = sum(
                len(part) * part.var(0).sum() for part in (points[clusters == c] for c in set(clusters))
            )
            runs.append((seconds, cost / len(points), nmi, recall))
            time.sleep(0.1)  # each library's threads spin for a while after its work
    medians = [
        [statistics.median(column) for column in zip(*runs[1:], strict=True)] for runs in found.values()
    ]
    cells = [
        " / ".join(f"{row[index]:.{digits}f}" for row in medians) for index, digits in enumerate((2, 4, 3, 3))
    ]
    print(
        f"| {name} | {cells[0]} | {min(medians[1][0], medians[2][0]) / medians[0][0]:.1f}x |",
        " | ".join(cells[1:]),
        "|",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--memory", action="store_true", help="instead, Recall@K of 100,000 embeddings")
    parser.add_argument(
        "--classes", action="store_true", help="instead, all scores of 40,000 images in 10,000 classes"
    )
    args = parser.parse_args()
    if args.classes:
        points, labels = map(torch.from_numpy, made_up(40_000, 128, 10_000))
        began = time.perf_counter()
        details(
            Evaluation.of(Embedded(points, labels, np.arange(len(labels))), Head(128, 10_000)).answers, 10_000
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"40,000 x 10,000 classes: {time.perf_counter() - began:.0f} s, {peak:.2f} GB for the whole "
            "process"
        )
        return
    if args.memory:
        points, labels = map(torch.from_numpy, made_up(100_000, 512, 100))
        began = time.perf_counter()
        neighbour_ranks(points, labels)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"100,000 x 512: {time.perf_counter() - began:.0f} s, {peak:.2f} GB for the whole process")
        return
    print("Each cell: losslab / scikit-learn / faiss\n")
    print("| Embeddings | Seconds | Lead | k-means cost | NMI | Recall@1 |\n|---|--:|--:|--:|--:|--:|")
    if args.embeddings:
        stored = np.load(args.embeddings)
        race("given", F.normalize(torch.tensor(stored["points"])).numpy(), stored["labels"], 3)
    for shape in (
        [(2000, 128, 10)] if args.quick else [(10_000, 512, 10), (10_000, 128, 10), (10_000, 512, 100)]
    ):
        race("{:,} x {}, {} classes".format(*shape), *made_up(*shape), 3)


if __name__ == "__main__":
    main()
