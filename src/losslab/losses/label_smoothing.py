from typing import Unpack

from torch import Tensor

from losslab.losses.arguments import number
from losslab.losses.logit_loss import LogitLoss, Options
from losslab.losses.scores import pick


class LabelSmoothingLoss(LogitLoss):
    """L = −(1 − α) log p_t − α/(K − 1) · Σ_{j≠t} log p_j

    After Szegedy et al. 2016, but α goes to the wrong classes alone: this equals PyTorch's
    `label_smoothing` at αK/(K − 1).
    """

    def __init__(self, alpha: float = 0.1, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.alpha = number("alpha", alpha, at_least=0, below=1)

    def scores(self, logits: Tensor, picked: Tensor | None) -> Tensor:
        log_p = logits.log_softmax(1)
        own = pick(log_p, picked)
        others = log_p.sum(1, keepdim=True) - own
        return (1 - self.alpha) * own + self.alpha / (logits.shape[1] - 1) * others
