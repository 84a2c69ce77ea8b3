from typing import Unpack

from torch import Tensor
from torch.nn import functional as F

from losslab.losses.arguments import Numbers, class_sizes, number
from losslab.losses.logit_loss import LogitLoss, Options, along_classes, check_classes
from losslab.losses.scores import log_odds, pick


class LDAMLoss(LogitLoss):
    """Cross-entropy with z_t lowered by s·m_t, where m_c = max_margin · (n_min / n_c)^¼.

    After Cao et al. 2019. The logits must already be s·cosine, with s = `scale`.
    """

    margins: Tensor

    def __init__(
        self, class_counts: Numbers, max_margin: float = 0.5, scale: float = 30.0, **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        sizes = class_sizes(class_counts)
        largest = number("scale", scale, above=0) * number("max_margin", max_margin, at_least=0)
        self.register_buffer("margins", largest * (sizes.min() / sizes) ** 0.25)

    def scores(self, logits: Tensor, picked: Tensor | None) -> Tensor:
        check_classes("class_counts", self.margins, logits)
        # Lowering one logit lowers that class's log-odds by just as much.
        return log_odds(logits, picked) - pick(along_classes(self.margins, logits).expand_as(logits), picked)

    def cost(self, odds: Tensor) -> Tensor:
        return -F.logsigmoid(odds)
