"""Find out which loss to train your image classifier with."""

from losslab.api import load, parts, train

__all__ = ["load", "parts", "train"]
