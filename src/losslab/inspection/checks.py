"""The numerical checks. A loss is called as training calls it, unless a check says otherwise."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from losslab.errors import UserError
from losslab.inspection.gradients import gradient_error
from losslab.inspection.subject import Batch, Subject

HALVES = (torch.bfloat16, torch.float16)


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "note", "FAIL"]
    detail: str = ""


class CheckError(Exception):
    """What a check found wrong."""


def run_checks(subject: Subject) -> dict[str, CheckResult]:
    return {name: _guarded(check, subject) for name, check in CHECKS.items()}


def _guarded(check: Callable[[Subject], CheckResult], subject: Subject) -> CheckResult:
    try:
        with torch.random.fork_rng(devices=[]):
            return check(subject)
    except UserError:
        raise
    except Exception as error:  # the loss may be anyone's code, and what it raises is the finding
        return CheckResult("FAIL", _describe(error))


def _describe(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return first_line if isinstance(error, CheckError) else f"{type(error).__name__}: {first_line}"


def _finite(
    loss: nn.Module, inputs: list[Tensor], target: Tensor, case: str, half: torch.dtype | None = None
) -> Tensor:
    """The value, once it and every gradient have proved finite."""
    loss, inputs = copy.deepcopy(loss), [each.clone().requires_grad_() for each in inputs]
    torch.manual_seed(0)
    with torch.autocast("cpu", half, enabled=half is not None):
        value = loss(*inputs, target)
    if not value.isfinite():
        raise CheckError(f"the value is {value.item()} {case}")
    if not value.requires_grad:
        raise CheckError(f"the value has no gradient {case}; for a zero, return input.sum() * 0")
    value.backward()
    if not all(each.grad is None or each.grad.isfinite().all() for each in (*inputs, *loss.parameters())):
        raise CheckError(f"the gradient is not finite {case}")
    return value.detach()


def _as_trained(subject: Subject, batch: Batch, case: str, half: torch.dtype | None = None) -> Tensor:
    return _finite(subject.objective, list(batch[:2]), batch[2], case, half)


def gradients(subject: Subject) -> CheckResult:
    embedding, logits, target = batch = subject.mixed_batch()
    _as_trained(subject, batch, "on an ordinary batch")
    for term in subject.objective.each:
        error, allowed = gradient_error(term.loss, logits if term.reads == "logits" else embedding, target)
        if not error <= allowed:
            raise CheckError(
                f"{type(term.loss).__name__} is off from finite differences by {error:.2g} (relative; "
                f"{allowed:g} is allowed). Is part of it detached?"
            )
    return CheckResult("ok")


def extremes(subject: Subject) -> CheckResult:
    embedding, _, target = subject.mixed_batch()
    right = 2.0 * F.one_hot(target, subject.num_classes) - 1
    for size in (0, 10, 100, 1e4):
        for verdict, logits in (("right", right), ("wrong", right.roll(1, dims=1))):
            _as_trained(subject, (embedding, size * logits, target), f"on {verdict} logits of ±{size:g}")
    for size in (1e-4, 1e4):
        _as_trained(subject, (size * embedding, right, target), f"on embeddings of about {size:g}")
    _as_trained(subject, (torch.ones_like(embedding), right, target), "when all embeddings are the same")
    return CheckResult("ok")


def half_precision(subject: Subject) -> CheckResult:
    embedding, logits, target = subject.mixed_batch()
    logits[:8] += 12 * F.one_hot(target[:8], subject.num_classes)  # p_t rounds to 1 in half precision
    batches = {half: (embedding.to(half), logits.to(half), target) for half in HALVES}
    exact = {}
    for half, batch in batches.items():
        exact[half] = _as_trained(
            subject, (batch[0].float(), batch[1].float(), target), "on confident logits"
        )
        _agree(_as_trained(subject, batch, f"in {half}", half), exact[half], half)
    try:  # in someone else's training loop, nothing casts the input up
        for half, (embedding, logits, _) in batches.items():
            total = torch.zeros(())
            for term in subject.objective.each:
                input = logits if term.reads == "logits" else embedding
                total += term.coefficient * _finite(term.loss, [input], target, f"in {half}", half).sum()
            _agree(total, exact[half], half)
    except Exception as error:
        return CheckResult(
            "note", f"safe in losslab, which casts to float32. Without that cast, {_describe(error)}"
        )
    return CheckResult("ok")


def _agree(value: Tensor, exact: Tensor, half: torch.dtype) -> None:
    if not torch.isclose(value, exact, rtol=0.02, atol=1e-4):
        raise CheckError(f"the value is {value:.4g} in {half} and {exact:.4g} in float32")


def _on_labels(labels: Callable[[int], list[int]], case: str) -> Callable[[Subject], CheckResult]:
    def check(subject: Subject) -> CheckResult:
        _as_trained(subject, subject.batch(labels(subject.num_classes)), case)
        return CheckResult("ok")

    return check


CHECKS: dict[str, Callable[[Subject], CheckResult]] = {
    "gradients": gradients,
    "extreme inputs": extremes,
    "half precision": half_precision,
    "batch of one": _on_labels(lambda classes: [0], "on a batch of one"),
    "one class": _on_labels(lambda classes: [0] * 8, "on a batch of one class"),
    "no positive pair": _on_labels(lambda classes: list(range(min(classes, 8))), "with no two of a class"),
}
