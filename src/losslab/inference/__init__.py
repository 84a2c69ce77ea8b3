"""A stored model in, predictions out."""

from losslab.inference.predictor import Prediction, Predictor

__all__ = ["Prediction", "Predictor"]
