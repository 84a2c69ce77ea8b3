"""Forward and backward time of our losses beside their peers, and the memory of all triplets.

Each row first checks that both sides give the same value, where they are meant to.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from losslab import losses
from losslab.losses.geometry import unit_length
from losslab.losses.mining import distance_weighted_triplets

Loss = Callable[[Tensor, Tensor], Tensor]
Shape = tuple[int, int, int]  # batch, classes, width of the input


@dataclass
class Race:
    name: str
    ours: Loss
    peer_name: str
    peer: Loss
    target: float | None  # the least speed-up wanted
    same_value: bool = True


def logit_races(shape: Shape) -> Iterator[Race]:
    from kornia.losses import focal_loss
    from monai.losses import FocalLoss

    batch, classes, _ = shape
    large = shape[:2] == (4096, 1000)
    monai = FocalLoss(to_onehot_y=True, use_softmax=True, gamma=2)
    peers: dict[str, Loss] = {
        "kornia": lambda z, t: focal_loss(z, t, alpha=None, gamma=2, reduction="sum") / batch,
        "MONAI": lambda z, t: monai(z, t[:, None]) * classes,
    }
    for name, ours in {
        "focal": losses.FocalLoss(),
        "modulated_ce": losses.ModulatedCrossEntropyLoss(),
    }.items():
        for peer_name, peer in peers.items():
            yield Race(name, ours, f"{peer_name} focal", peer, 2 if large else 1, same_value=name == "focal")
        if large:
            yield Race(name, ours, "F.cross_entropy", F.cross_entropy, 1 / 1.2, same_value=False)


def embedding_races(shape: Shape) -> Iterator[Race]:
    from pytorch_metric_learning import distances, miners, reducers
    from pytorch_metric_learning import losses as pml
    from pytorch_metric_learning.utils import loss_and_miner_utils as lmu

    batch, classes, _ = shape
    triplet = pml.TripletMarginLoss(
        0.2, distance=distances.LpDistance(power=2), reducer=reducers.MeanReducer()
    )
    if batch <= 512:  # beyond that, PML's list of triplets takes gigabytes
        target = {128: 4, 512: 20}.get(batch)
        yield Race("triplet, all", losses.TripletLoss(mining="all"), "PML", triplet, target)

    hard = miners.BatchHardMiner()
    yield Race(
        "triplet, hard", losses.TripletLoss(mining="hard"), "PML", lambda x, t: triplet(x, t, hard(x, t)), 2
    )

    margin, sampler = pml.MarginLoss(learn_beta=True, num_classes=classes), miners.DistanceWeightedMiner()

    def margin_on_our_triplets(x: Tensor, t: Tensor) -> Tensor:
        partners, _ = distance_weighted_triplets(unit_length(x.detach()), t)
        return margin(x, t, (torch.arange(batch), *partners))

    ours = losses.MarginLoss(classes)
    if batch <= 512:  # PML draws for every positive pair, not every anchor: half a minute at 2,048
        yield Race(
            "margin", ours, "PML, its sampler", lambda x, t: margin(x, t, sampler(x, t)), 2, same_value=False
        )
    yield Race("margin", ours, "PML, our sampler", margin_on_our_triplets, None)

    pairs = pml.NPairsLoss(distance=distances.DotProductSimilarity(normalize_embeddings=False))

    def npair(x: Tensor, t: Tensor) -> Tensor:
        a, p = lmu.convert_to_pos_pairs_with_unique_labels(None, t)
        return pairs(x, t, (a, p, a[:0], p[:0])) + 0.02 * (x[a].square() + x[p].square()).sum(1).mean()

    yield Race("npair", losses.NPairLoss(num_classes=classes), "PML", npair, 2)

    hinges = pml.ContrastiveLoss(reducer=reducers.DoNothingReducer())

    def contrastive(x: Tensor, t: Tensor) -> Tensor:
        return sum(part["losses"].square().sum() for part in hinges(x, t).values()) / (
            2 * batch * (batch - 1)
        )

    yield Race("contrastive", losses.ContrastiveLoss(), "PML", contrastive, 2)


def run(race: Race, shape: Shape, clock: Callable[[], float], seconds: float) -> str:
    batch, classes, width = shape
    torch.manual_seed(0)
    inputs, target = torch.randn(batch, width, requires_grad=True), torch.randperm(batch) % classes

    def timed(loss: Loss) -> tuple[float, Tensor]:
        inputs.grad = None
        start = clock()
        value = loss(inputs, target)
        value.backward()
        return clock() - start, value.detach()

    first = []
    for loss in (race.ours, race.peer):
        torch.manual_seed(0)
        first.append(timed(loss)[1])
    if race.same_value:
        torch.testing.assert_close(*first, rtol=1e-3, atol=1e-5)
    rounds: list[tuple[float, float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < seconds:
        rounds.append((timed(race.ours)[0], timed(race.peer)[0]))
    ours, peer = (statistics.median(side) for side in zip(*rounds, strict=True))
    verdict = (
        ""
        if race.target is None
        else f"{race.target:.2g}x, {'met' if peer / ours >= race.target else 'MISSED'}"
    )
    cells = [
        race.name,
        *shape,
        race.peer_name,
        f"{ours * 1e3:.2f}",
        f"{peer * 1e3:.2f}",
        f"{peer / ours:.1f}x",
        verdict,
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def all_triplets_peak(batch: int) -> float:
    """The peak memory of this whole process in GB, torch included."""
    inputs = torch.randn(batch, 512, requires_grad=True)
    losses.TripletLoss(mining="all")(inputs, torch.arange(batch) % 10).backward()
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes and few rounds")
    parser.add_argument("--cpu-time", action="store_true", help="one thread's CPU time, for a busy machine")
    parser.add_argument(
        "--peak", type=int, metavar="BATCH", help="only print the peak memory of all triplets"
    )
    options = parser.parse_args()
    if options.peak:
        print(all_triplets_peak(options.peak))
        return
    # A process of its own, started before this one has grown, since a child inherits its parent's peak.
    batch = 512 if options.quick else 4096
    peak = float(subprocess.check_output([sys.executable, __file__, "--peak", str(batch)]))
    if options.cpu_time:
        torch.set_num_threads(1)
    clock = time.process_time if options.cpu_time else time.perf_counter
    measure = partial(run, clock=clock, seconds=0.02 if options.quick else 0.25)
    logits = [(32, 10, 10), (128, 100, 100), (2048, 10, 10), (512, 1000, 1000), (4096, 1000, 1000)]
    embeddings = [
        (32, 10, 128),
        (128, 10, 128),
        (128, 32, 128),
        (128, 10, 512),
        (512, 10, 128),
        (512, 100, 128),
    ]
    embeddings += [(2048, 10, 128), (2048, 1000, 128)]
    keep = 2 if options.quick else None
    print(
        f"torch {torch.__version__}, {torch.get_num_threads()} CPU threads. PML is pytorch-metric-learning.\n"
    )
    print(
        "| Loss | Batch | Classes | Width | Peer | Ours, ms | Peer, ms | Speed-up | Target |\n"
        + "|---" * 9
        + "|"
    )
    for races, shapes in ((logit_races, logits), (embedding_races, embeddings)):
        for shape in shapes[:keep]:
            for race in races(shape):
                print(measure(race, shape), flush=True)
    print(f"\nAll triplets of a batch of {batch:,}: {peak:.2f} GB at peak. The target is 2 GB at 4,096.")


if __name__ == "__main__":
    main()
