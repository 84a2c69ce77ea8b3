"""From the nodes of a config to objects. A constructor's complaint becomes one about the setting."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import nn

from losslab.config.compose import Config
from losslab.config.schema import TermSettings, split
from losslab.errors import UserError
from losslab.training.objective import Objective, Term

if TYPE_CHECKING:
    from losslab.data.dataset import Dataset
    from losslab.data.settings import DataSettings


def build(node: Config, key: str, **extra: object) -> Any:
    """Call the node's `_target_`. `key` is where the node lies in the config."""
    if "_target_" not in node:
        raise UserError(f"{key} needs a _target_: the class or function to call, such as my_module.MyClass.")
    try:
        return instantiate(node, _convert_="all", **extra)
    except InstantiationException as wrapped:
        error = wrapped.__cause__ or wrapped
        if isinstance(error, UserError):
            raise error from None
        if isinstance(error, ImportError):
            raise UserError(
                f"{key}._target_={node['_target_']} cannot be imported: {error.__cause__ or error}. "
                "Your own module belongs in the folder given to --config-dir."
            ) from error
        if isinstance(error, ValueError | TypeError | AssertionError):
            raise _blame(error, node, key) from error
        raise error from None


def _blame(error: BaseException, node: Config, key: str) -> UserError:
    message = str(error).rstrip(".")
    if re.split(r"\W", message)[0] in node:
        return UserError(f"{key}.{message}.")
    values = " ".join(f"{key}.{name}={value}" for name, value in node.items() if not name.startswith("_"))
    return UserError(f"{message}, in: {values or node['_target_']}")


def without_name(node: Config) -> Config:
    return {key: value for key, value in node.items() if key != "name"}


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
    terms, wishes = {}, []
    for key, term in nodes.items():
        use, arguments = split(TermSettings, term, key)
        loss = build(arguments, key, **{fact: facts[fact] for fact in use.needs})
        if not isinstance(loss, nn.Module):
            raise UserError(f"{key}._target_={term['_target_']} should be a torch.nn.Module.")
        terms[key.rpartition(".")[2]] = Term(loss, reads=use.reads, coefficient=use.coefficient, lr=use.lr)
        wishes.append(use)
    scales = {use.cosine_scale for use in wishes if use.reads == "logits" and use.cosine_scale}
    if len(scales) > 1:
        raise UserError(f"The terms of this loss ask for different values of cosine_scale: {sorted(scales)}.")
    per_class = max((use.per_class for use in wishes if use.per_class), default=None)
    return Objective(terms, per_class=per_class, cosine_scale=scales.pop() if scales else None)


def build_optimizer(node: Config) -> "partial[torch.optim.Optimizer]":
    """The optimizer's class with its settings, tried once so that a bad one is found before training."""
    node = without_name(node)
    if not isinstance(lr := node.get("lr"), int | float) or not 0 < lr < float("inf"):
        raise UserError(f"optimizer.lr={lr} should be greater than 0.")
    if node.get("momentum") == 0 and node.get("nesterov"):
        node = node | {"nesterov": False}  # the same update, which torch refuses under that name
    return _tried_optimizer(json.dumps(node))


@lru_cache(maxsize=64)
def _tried_optimizer(text: str) -> "partial[torch.optim.Optimizer]":
    node = json.loads(text)
    build(node, "optimizer", params=[nn.Parameter(torch.zeros(1, 1))])
    return build(node, "optimizer", _partial_=True)


def build_data(node: Config) -> tuple["Dataset", "DataSettings"]:
    from losslab.data.settings import DataSettings

    return _dataset(json.dumps(node)), split(DataSettings, node, "data")[0]


@lru_cache(maxsize=8)
def _dataset(text: str) -> "Dataset":
    from losslab.data.dataset import make_dataset
    from losslab.data.settings import DataSettings

    settings, source = split(DataSettings, json.loads(text), "data")
    return make_dataset(_source(json.dumps(source)), settings)


@lru_cache(maxsize=4)
def _source(text: str) -> Any:
    return build(json.loads(text), "data")
