import torch
from torch import Tensor

from losslab.losses.arguments import Numbers, number
from losslab.losses.logit_loss import LogitLoss


class Poly1Loss(LogitLoss):
    """L = −log p_t + ε (1 − p_t)

    After Leng et al. 2022. Below ε = −1, the loss would rise as p_t nears 1.
    """

    def __init__(
        self,
        epsilon: float = 2.0,
        *,
        weight: Numbers | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight=weight, ignore_index=ignore_index, reduction=reduction)
        self.epsilon = number("epsilon", epsilon, at_least=-1)

    def cost(self, log_p: Tensor) -> Tensor:
        return -log_p - self.epsilon * torch.expm1(log_p)
