import torch
from torch import Tensor, nn
from torch.nn import functional as F

from losslab.losses.arguments import integer, number
from losslab.losses.geometry import checked_labels
from losslab.losses.precision import full_precision
from losslab.losses.reduction import reduce


class NPairLoss(nn.Module):
    """L = mean_i of log(1 + Σ_{j≠i} exp(a_i·p_j − a_i·p_i)) + λ (‖a_i‖² + ‖p_i‖²), with λ = `penalty`.

    After Sohn 2016, on raw embeddings [B, D]. (a_i, p_i) are the first two images of class i in the batch.
    `num_classes` only saves time, by bounding the number of pairs; it must not be too low.
    """

    def __init__(self, penalty: float = 0.02, num_classes: int | None = None) -> None:
        super().__init__()
        self.penalty = number("penalty", penalty, at_least=0)
        self.num_classes = None if num_classes is None else integer("num_classes", num_classes, at_least=1)

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels = checked_labels(input, target)
        rows, valid = _first_pairs(labels, min(len(labels) // 2, self.num_classes or len(labels)))
        pairs = input.index_select(0, rows).view(2, len(valid), input.shape[1])
        anchors, positives = pairs
        products = torch.addmm(torch.where(valid, 0, -1e30).to(input.dtype), anchors, positives.T)
        cross_entropy = F.cross_entropy(
            products, torch.arange(len(valid), device=valid.device), reduction="none"
        )
        losses = cross_entropy.add((pairs * pairs).sum((0, 2)), alpha=self.penalty)
        return reduce(losses, valid.to(input.dtype), "mean")


def _first_pairs(labels: Tensor, slots: int) -> tuple[Tensor, Tensor]:
    """The rows of the anchors and then of the positives [2·slots], and which slots hold a real pair."""
    ordered, rows = labels.sort(stable=True)
    is_second = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered) == 1
    valid, second = is_second.sort(descending=True, stable=True)
    return rows[torch.cat([second[:slots] - 1, second[:slots]])], valid[:slots]
