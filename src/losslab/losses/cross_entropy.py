from losslab.losses.logit_loss import LogitLoss


class CrossEntropyLoss(LogitLoss):
    """L = −log p_t, which is what `LogitLoss` computes when nothing is overridden."""
