from typing import Unpack

from torch import Tensor
from torch.nn import functional as F

from losslab.losses.arguments import number
from losslab.losses.logit_loss import LogitLoss, Options
from losslab.losses.scores import log_odds


class FocalStarLoss(LogitLoss):
    """L = −log σ(γ x_t + β) / γ, with x_t = log(p_t / (1 − p_t))

    After the appendix of Lin et al. 2017. β = 0 with γ = 1 is cross-entropy.
    """

    def __init__(self, beta: float = 1.0, gamma: float = 2.0, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.beta = number("beta", beta)
        self.gamma = number("gamma", gamma, above=0)

    def scores(self, logits: Tensor, picked: Tensor | None) -> Tensor:
        return log_odds(logits, picked)

    def cost(self, x: Tensor) -> Tensor:
        return -F.logsigmoid(self.gamma * x + self.beta) / self.gamma
