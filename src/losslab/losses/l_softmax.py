import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from losslab.losses.arguments import integer, number
from losslab.losses.geometry import checked_labels, unit_length
from losslab.losses.precision import full_precision

FIRST_BLEND = 1000.0


class LSoftmaxLoss(nn.Module):
    """Cross-entropy on z_j = scale · w_j·x, with z_t = scale ‖w_t‖ ‖x‖ (λ cos θ + ψ(θ)) / (1 + λ).

    ψ(θ) = (−1)^k cos(margin · θ) − 2k, with k = floor(margin · θ / π), after Liu et al. 2016. As there,
    λ starts large, or the embeddings would shrink to nothing. `set_epoch` lowers it to `blend` by the middle
    of training.
    """

    current_blend: Tensor

    def __init__(
        self,
        num_classes: int,
        embedding_size: int,
        margin: int = 2,
        scale: float = 1.0,
        blend: float = 5.0,
        max_epochs: int = 1,
    ) -> None:
        super().__init__()
        self.margin, self.scale = integer("margin", margin, at_least=1), number("scale", scale, above=0)
        self.blend, self.max_epochs = (
            number("blend", blend, at_least=0),
            integer("max_epochs", max_epochs, at_least=1),
        )
        shape = (
            integer("num_classes", num_classes, at_least=2),
            integer("embedding_size", embedding_size, at_least=1),
        )
        self.weight = nn.Parameter(nn.init.xavier_normal_(torch.empty(shape)))
        self.register_buffer("current_blend", torch.tensor(self.blend), persistent=False)

    def set_epoch(self, epoch: int) -> None:
        left = max(0.0, 1 - 2 * epoch / self.max_epochs)
        self.current_blend.fill_(self.blend + (1 + FIRST_BLEND) ** left - 1)

    @full_precision
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        labels, weight = checked_labels(input, target, self.weight.shape[1]), self.weight.to(input.dtype)
        own = weight.index_select(0, labels)
        cosine = (unit_length(input) * unit_length(own)).sum(1).clamp(-1, 1)
        previous, multiple = torch.ones_like(cosine), cosine
        for _ in range(self.margin - 1):  # Chebyshev's recurrence, as arccos has no gradient at ±1
            previous, multiple = multiple, 2 * cosine * multiple - previous
        k = (self.margin * cosine.detach().acos() / math.pi).floor()
        psi = (1 - 2 * (k % 2)) * multiple - 2 * k
        penalty = input.norm(dim=1) * own.norm(dim=1) * (cosine - psi) / (1 + self.current_blend)
        logits = (input @ weight.T).scatter_add(1, labels[:, None], -penalty[:, None])
        return F.cross_entropy(self.scale * logits, labels)
