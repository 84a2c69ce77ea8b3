import torch
from torch import Tensor, nn

from losslab.losses.arguments import integer, number
from losslab.losses.geometry import checked_labels, offsets, unit_length
from losslab.losses.mining import CUTOFF, distance_weighted_triplets
from losslab.losses.precision import full_precision
from losslab.losses.reduction import mean


class MarginLoss(nn.Module):
    """L = Σ ([d(a,p) − b + m]+ + [b − d(a,n) + m]+) / the number of non-zero terms

    After Wu et al. 2017, on embeddings [B, D] scaled to unit length, with one distance-weighted triplet per
    anchor. b is learnt for each anchor class, from `boundary`. `cutoff=None` keeps far negatives in the draw.
    """

    def __init__(
        self, num_classes: int, margin: float = 0.2, boundary: float = 1.2, cutoff: float | None = CUTOFF
    ) -> None:
        super().__init__()
        self.margin = number("margin", margin, at_least=0)
        self.cutoff = None if cutoff is None else number("cutoff", cutoff, above=0)
        start = number("boundary", boundary, above=0, below=2)
        self.boundary = nn.Parameter(torch.full((integer("num_classes", num_classes, at_least=1),), start))

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels, unit = checked_labels(input, target), unit_length(input)
        partners, valid = distance_weighted_triplets(unit, labels, self.cutoff)
        distances = torch.linalg.vector_norm(offsets(unit, partners), dim=2)
        positive, negative = distances - self.boundary.index_select(0, labels).to(unit.dtype)
        terms = valid * (torch.stack([positive, -negative]) + self.margin).relu()
        return mean(terms.sum(), terms.count_nonzero())
