"""The metrics that every trial reports, and which way each is better."""

from math import inf

RECALL_AT = (1, 2, 4, 8)
LOWER_IS_BETTER = ("nll", "ece", "nll_scaled", "ece_scaled")
OF_RANKINGS = ("auroc", "average_precision")
METRICS = (
    *("accuracy", "f1", "kappa", *LOWER_IS_BETTER, "nmi", "pair_f1", *(f"recall@{k}" for k in RECALL_AT)),
    *("balanced_accuracy", "worst_recall", "mcc", "quadratic_kappa", "top5", *OF_RANKINGS),
)
CONFIDENCE_BINS = 15


def merit(metric: str, value: float | None) -> float:
    """A sort key under which the better score is the larger, and an undefined one comes last."""
    if value is None:
        return float("-inf")
    return -value if metric in LOWER_IS_BETTER else value


def bounds(metric: str) -> tuple[float, float]:
    """The lowest and the highest value that it can take."""
    return -1 if metric in ("kappa", "quadratic_kappa", "mcc") else 0, inf if metric.startswith("nll") else 1


def mode(metric: str) -> str:
    """The direction, as Lightning's callbacks and torch's schedulers spell it."""
    return "min" if metric in LOWER_IS_BETTER else "max"
