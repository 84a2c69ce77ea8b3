"""Losses as plain `nn.Module`s of (input, target). They depend on torch alone."""

from losslab.losses.cross_entropy import CrossEntropyLoss
from losslab.losses.modulated_ce import ModulatedCrossEntropyLoss

__all__ = ["CrossEntropyLoss", "ModulatedCrossEntropyLoss"]
