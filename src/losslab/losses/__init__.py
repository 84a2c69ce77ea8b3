"""Losses as plain `nn.Module`s of (input, target). They depend on torch alone."""

from losslab.losses.center import CenterLoss
from losslab.losses.class_balanced import ClassBalancedLoss
from losslab.losses.contrastive import ContrastiveLoss
from losslab.losses.cross_entropy import CrossEntropyLoss
from losslab.losses.dice import DiceLoss
from losslab.losses.focal import FocalLoss
from losslab.losses.focal_star import FocalStarLoss
from losslab.losses.l_softmax import LSoftmaxLoss
from losslab.losses.label_smoothing import LabelSmoothingLoss
from losslab.losses.ldam import LDAMLoss
from losslab.losses.logit_adjusted import LogitAdjustedLoss
from losslab.losses.margin import MarginLoss
from losslab.losses.modulated_ce import ModulatedCrossEntropyLoss
from losslab.losses.npair import NPairLoss
from losslab.losses.poly1 import Poly1Loss
from losslab.losses.proxy_nca import ProxyNCALoss
from losslab.losses.triplet import TripletLoss

__all__ = [
    "CenterLoss",
    "ClassBalancedLoss",
    "ContrastiveLoss",
    "CrossEntropyLoss",
    "DiceLoss",
    "FocalLoss",
    "FocalStarLoss",
    "LDAMLoss",
    "LSoftmaxLoss",
    "LabelSmoothingLoss",
    "LogitAdjustedLoss",
    "MarginLoss",
    "ModulatedCrossEntropyLoss",
    "NPairLoss",
    "Poly1Loss",
    "ProxyNCALoss",
    "TripletLoss",
]
