import torch
from torch import Tensor, nn

from losslab.losses.arguments import integer, number
from losslab.losses.geometry import checked_labels, unit_length
from losslab.losses.precision import full_precision
from losslab.losses.scores import log_odds


class ProxyNCALoss(nn.Module):
    """L = mean of −z_t + log Σ_{j≠t} exp z_j, with z_j = scale · cosine(x, proxy_j), on embeddings [B, D].

    After Movshovitz-Attias et al. 2017. The true class is not in the sum, so the loss can be negative.
    """

    def __init__(self, num_classes: int, embedding_size: int, scale: float = 18.0) -> None:
        super().__init__()
        self.scale = number("scale", scale, above=0)
        shape = (
            integer("num_classes", num_classes, at_least=2),
            integer("embedding_size", embedding_size, at_least=1),
        )
        self.proxies = nn.Parameter(unit_length(torch.randn(shape)))

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels = checked_labels(input, target, self.proxies.shape[1])
        logits = self.scale * (unit_length(input) @ unit_length(self.proxies.to(input.dtype)).T)
        return -log_odds(logits, labels[:, None]).mean()
