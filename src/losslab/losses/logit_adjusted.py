from typing import Unpack

from torch import Tensor

from losslab.losses.arguments import Numbers, class_sizes, number
from losslab.losses.logit_loss import LogitLoss, Options, along_classes, check_classes


class LogitAdjustedLoss(LogitLoss):
    """L = −log softmax(z + τ log π)_t, where π_c is class c's share of the training images.

    After Menon et al. 2021. Predict from the plain logits z.
    """

    shift: Tensor

    def __init__(self, class_counts: Numbers, tau: float = 1.0, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        sizes = class_sizes(class_counts)
        self.register_buffer("shift", number("tau", tau, at_least=0) * (sizes / sizes.sum()).log())

    def scores(self, logits: Tensor, picked: Tensor | None) -> Tensor:
        check_classes("class_counts", self.shift, logits)
        return super().scores(logits + along_classes(self.shift, logits), picked)
