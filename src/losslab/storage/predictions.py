"""predictions.csv."""

from collections.abc import Sequence
from pathlib import Path

from losslab.storage.tables import write_csv

CONFIDENCE_DIGITS = 4  # float32 sums differ by about 1e-6 between batch sizes and devices


def write_predictions(
    path: Path,
    ids: Sequence[str],
    labels: Sequence[str],
    predicted: Sequence[str],
    confidence: Sequence[float],
) -> None:
    rounded = (round(value, CONFIDENCE_DIGITS) for value in confidence)
    write_csv(
        path, ("id", "label", "predicted", "confidence"), zip(ids, labels, predicted, rounded, strict=True)
    )
