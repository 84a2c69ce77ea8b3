"""Checks on constructor arguments. Every message begins with the argument's name."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

import torch
from torch import Tensor

Numbers = Sequence[float] | Tensor


def number(
    name: str,
    value: float,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
) -> float:
    if (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and math.isfinite(value)
        and (above is None or value > above)
        and (at_least is None or value >= at_least)
        and (below is None or value < below)
    ):
        return float(value)
    bounds = {" above": above, " of at least": at_least, " below": below}
    wanted = " and".join(f"{words} {bound}" for words, bound in bounds.items() if bound is not None)
    raise ValueError(f"{name} must be a finite number{wanted}, not {value!r}")


def integer(name: str, value: int, *, at_least: int | None = None) -> int:
    if (
        isinstance(value, Integral)
        and not isinstance(value, bool)
        and (at_least is None or value >= at_least)
    ):
        return int(value)
    wanted = "" if at_least is None else f" of at least {at_least}"
    raise ValueError(f"{name} must be a whole number{wanted}, not {value!r}")


def choice(name: str, value: str, options: Sequence[str]) -> str:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}")
    return value


def flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return value


def per_class(name: str, values: Numbers) -> Tensor:
    """One number for each class, none negative and not all zero. A float64 tensor stays float64."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list with one number per class, not {values!r}")
    listed = values.tolist() if isinstance(values, Tensor) else values
    checked = [number(f"{name}[{index}]", value, at_least=0) for index, value in enumerate(listed)]
    if not any(checked):
        raise ValueError(f"{name} must hold at least one number above 0, not {checked}")
    if isinstance(values, Tensor):
        return values.detach().to(torch.promote_types(values.dtype, torch.float32), copy=True)
    return torch.tensor(checked)


def class_sizes(class_counts: Numbers) -> Tensor:
    """Training images per class. A class with none counts as the rarest, so that no formula divides by 0."""
    counts = per_class("class_counts", class_counts)
    return counts.clamp_min(counts[counts > 0].min())
