from typing import Unpack

from torch import Tensor

from losslab.losses.arguments import number
from losslab.losses.logit_loss import Options
from losslab.losses.modulated_ce import ModulatedCrossEntropyLoss


class FocalLoss(ModulatedCrossEntropyLoss):
    """L = −α (1 − p_t)^γ · log p_t, which is α times the modulated loss at β = 1.

    After Lin et al. 2017. α is one number; `weight` gives each class its own.
    """

    def __init__(self, gamma: float = 2.0, alpha: float = 1.0, **options: Unpack[Options]) -> None:
        super().__init__(1.0, gamma, **options)
        self.alpha = number("alpha", alpha, above=0)

    def cost(self, log_p: Tensor) -> Tensor:
        cost = super().cost(log_p)
        return cost if self.alpha == 1 else self.alpha * cost
