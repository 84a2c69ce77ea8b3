from typing import Unpack

import torch
from torch import Tensor

from losslab.losses.arguments import number
from losslab.losses.logit_loss import LogitLoss, Options


class Poly1Loss(LogitLoss):
    """L = −log p_t + ε (1 − p_t)

    After Leng et al. 2022. Below ε = −1, the loss would rise as p_t nears 1.
    """

    def __init__(self, epsilon: float = 2.0, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.epsilon = number("epsilon", epsilon, at_least=-1)

    def cost(self, log_p: Tensor) -> Tensor:
        return -log_p - self.epsilon * torch.expm1(log_p)
