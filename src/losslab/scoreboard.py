"""The metrics that every trial reports, and which way each is better."""

RECALL_AT = (1, 2, 4, 8)
LOWER_IS_BETTER = ("nll", "ece", "nll_scaled", "ece_scaled")
METRICS = ("accuracy", "f1", "kappa", *LOWER_IS_BETTER, "nmi", "pair_f1", *(f"recall@{k}" for k in RECALL_AT))


def merit(metric: str, value: float | None) -> float:
    """A sort key under which the better score is the larger, and an undefined one comes last."""
    if value is None:
        return float("-inf")
    return -value if metric in LOWER_IS_BETTER else value


def mode(metric: str) -> str:
    """The direction, as Lightning's callbacks and torch's schedulers spell it."""
    return "min" if metric in LOWER_IS_BETTER else "max"
