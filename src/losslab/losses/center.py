import torch
from torch import Tensor, nn

from losslab.losses.arguments import integer
from losslab.losses.geometry import checked_labels
from losslab.losses.precision import full_precision


class CenterLoss(nn.Module):
    """L = mean of ½ ‖x − c_t‖², on raw embeddings [B, D], with a learnt centre per class.

    After Wen et al. 2016. Alone it pulls all embeddings to one point, so sum it with a loss on logits.
    """

    def __init__(self, num_classes: int, embedding_size: int) -> None:
        super().__init__()
        rows = integer("num_classes", num_classes, at_least=1)
        self.centers = nn.Parameter(torch.zeros(rows, integer("embedding_size", embedding_size, at_least=1)))

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels = checked_labels(input, target, self.centers.shape[1])
        apart = input - self.centers.index_select(0, labels).to(input.dtype)
        return (apart * apart).sum() / (2 * len(labels))
