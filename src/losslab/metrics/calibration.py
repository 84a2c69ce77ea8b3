"""How far a model's confidence can be trusted."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor
from torchmetrics.functional.classification import binary_calibration_error

from losslab.scoreboard import CONFIDENCE_BINS as BINS

TEMPERATURES = (0.05, 20.0)  # bounded, since a perfect validation score would drive it to 0
# torchmetrics would put a confidence of exactly 1 in a sixteenth bin.
ALMOST_ONE = 1 - 2 * torch.finfo(torch.float32).eps


@np.errstate(invalid="ignore")  # a diverging run's loss overflows
def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits that minimises cross-entropy (Guo et al. 2017)."""
    fit = minimize_scalar(
        lambda log: F.cross_entropy(logits / math.exp(log), labels).item(),
        bounds=tuple(map(math.log, TEMPERATURES)),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return math.exp(fit.x)


def calibration_error(confidence: Tensor, correct: Tensor) -> Tensor:
    confidence = confidence.clamp(max=ALMOST_ONE)
    return binary_calibration_error(confidence, correct.long(), n_bins=BINS, validate_args=False)


def reliability(confidence: Tensor, correct: Tensor) -> dict[str, Tensor]:
    """Mean confidence and accuracy in each bin of confidence; NaN in an empty one."""
    bins = (confidence.clamp(max=ALMOST_ONE) * BINS).long()
    count = bins.bincount(minlength=BINS)
    return {
        "confidence": bins.bincount(confidence, minlength=BINS) / count,
        "accuracy": bins.bincount(correct.float(), minlength=BINS) / count,
        "count": count,
    }
