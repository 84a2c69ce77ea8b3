"""What is minimised: a weighted sum of losses, each reading the logits or the embedding."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from losslab.errors import UserError


class Term(nn.Module):
    def __init__(self, loss: nn.Module, *, reads: str, coefficient: float = 1.0, lr: float | None = None):
        super().__init__()
        if reads not in ("logits", "embedding"):
            raise ValueError(f"reads must be logits or embedding, not {reads!r}")
        self.loss, self.reads, self.coefficient, self.lr = loss, reads, coefficient, lr


class Objective(nn.Module):
    """`per_class` asks for class-balanced batches, and `cosine_scale` for a cosine classifier."""

    def __init__(
        self, terms: Mapping[str, Term], *, per_class: int | None = None, cosine_scale: float | None = None
    ) -> None:
        super().__init__()
        self.terms = nn.ModuleDict(terms)
        self.per_class, self.cosine_scale = per_class, cosine_scale
        self.each = list(terms.values())
        self.reads_logits = any(term.reads == "logits" and term.coefficient for term in self.each)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The losses' own parameters, which get no weight decay and may have a rate of their own."""
        return [
            {"params": own, "weight_decay": 0.0} | ({} if term.lr is None else {"lr": term.lr})
            for term in self.each
            if (own := [weight for weight in term.parameters() if weight.requires_grad])
        ]

    def set_epoch(self, epoch: int) -> None:
        for term in self.each:
            if set_epoch := getattr(term.loss, "set_epoch", None):
                set_epoch(epoch)

    def forward(self, embedding: Tensor, logits: Tensor, target: Tensor) -> Tensor:
        """embedding [B, D], logits [B, K] and target [B] give a float32 scalar."""
        values = []
        with torch.autocast(logits.device.type, enabled=False):
            for term in self.each:
                value = term.loss((logits if term.reads == "logits" else embedding).float(), target)
                if not isinstance(value, Tensor) or value.numel() != 1:
                    raise UserError(
                        f"{type(term.loss).__name__} must give one number per batch to be trained with. "
                        "If it has loss.reduction, set that to mean or sum."
                    )
                values.append(value.reshape(()) if term.coefficient == 1 else term.coefficient * value.sum())
        return sum(values[1:], values[0])
