"""A trial's objective: one loss, or a sum of them."""

from collections.abc import Sequence

from torch import nn

from losslab.config.compose import Config
from losslab.config.schema import TermSettings, split
from losslab.errors import UserError
from losslab.training.objective import Objective, Term
from losslab.trials.build import build


def build_objective(
    node: Config, *, num_classes: int, embedding_size: int, class_counts: Sequence[int], max_epochs: int
) -> Objective:
    facts = {
        "num_classes": num_classes,
        "embedding_size": embedding_size,
        "class_counts": list(class_counts),
        "max_epochs": max_epochs,
    }
    nodes = {"loss": node}
    if "terms" in node:
        if stray := sorted(node.keys() - {"terms", "name"}):
            raise UserError(f"loss.{stray[0]} belongs inside one of loss.terms, since this loss is a sum.")
        nodes = {f"loss.terms.{name}": term for name, term in node["terms"].items()}
    terms, uses = {}, []
    for key, term in nodes.items():
        use, arguments = split(TermSettings, term, key)
        loss = build(arguments, key, **{fact: facts[fact] for fact in use.needs})
        if not isinstance(loss, nn.Module):
            raise UserError(f"{key}._target_={term['_target_']} should be a torch.nn.Module.")
        terms[key.rpartition(".")[2]] = Term(loss, reads=use.reads, coefficient=use.coefficient, lr=use.lr)
        uses.append(use)
    scales = {use.cosine_scale for use in uses if use.reads == "logits" and use.cosine_scale}
    if len(scales) > 1:
        raise UserError(f"The terms of this loss ask for different values of cosine_scale: {sorted(scales)}.")
    per_class = max((use.per_class for use in uses if use.per_class), default=None)
    return Objective(terms, per_class=per_class, cosine_scale=scales.pop() if scales else None)
