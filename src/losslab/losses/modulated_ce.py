from typing import Unpack

import torch
from torch import Tensor
from torch.nn import functional as F

from losslab.losses.arguments import number
from losslab.losses.logit_loss import LogitLoss, Options
from losslab.losses.precision import tiny


class ModulatedCrossEntropyLoss(LogitLoss):
    """L = −(1 − p_t^β)^γ · log p_t

    After Wen et al. 2021, "Improved Loss Function for Image Classification".
    β = 1 is focal loss, and γ = 0 is cross-entropy. The factor is differentiated too.
    """

    def __init__(self, beta: float = 4.0, gamma: float = 5.0, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.beta = number("beta", beta, above=0)
        self.gamma = number("gamma", gamma, at_least=0)

    def cost(self, log_p: Tensor) -> Tensor:
        power = log_p if self.beta == 1 else self.beta * log_p  # log p^β
        # For γ < 1 the factor is infinitely steep at 0, which a confident prediction reaches by rounding.
        doubt = F.threshold(-torch.expm1(power), tiny(log_p), tiny(log_p))  # a quicker clamp_min
        return -(doubt**self.gamma) * log_p
