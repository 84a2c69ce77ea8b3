from torch import Tensor, nn

from losslab.losses.arguments import number
from losslab.losses.geometry import checked_labels, squared_distances, unit_length
from losslab.losses.mining import pair_masks
from losslab.losses.precision import full_precision


class ContrastiveLoss(nn.Module):
    """L = mean over all pairs of ½ d² within a class, and ½ [m − d]+² between classes.

    After Hadsell et al. 2006, on embeddings [B, D] scaled to unit length.
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.margin = number("margin", margin, above=0)

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels = checked_labels(input, target)
        positives, negatives = pair_masks(labels, input.dtype)
        distances = squared_distances(unit_length(input)).clamp_min(1e-12).sqrt()
        terms = positives * distances + negatives * (self.margin - distances).relu()
        return (terms * terms).sum() / max(2 * len(labels) * (len(labels) - 1), 1)
