"""From a node of a config to an object. A constructor's complaint becomes one about the setting."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from losslab.config.compose import Config
from losslab.config.schema import ModelSettings, split
from losslab.data.copies import likeness
from losslab.data.dataset import Dataset, make_dataset
from losslab.data.settings import DataSettings
from losslab.data.source import Source
from losslab.errors import UserError


def locate(node: Config, key: str) -> Any:
    """What the node's `_target_` names. `key` is where the node lies in the config."""
    if not isinstance(node, dict) or "_target_" not in node:
        raise UserError(f"{key} needs a _target_: the class or function to call, such as my_module.MyClass.")
    target = str(node["_target_"])
    if target.startswith("lightning.pytorch."):
        ours = target.replace("lightning.pytorch", "pytorch_lightning", 1)
        raise UserError(
            f"{key}._target_={target}: losslab runs on the package pytorch_lightning. Write {ours}."
        )
    try:
        return get_object(target)
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{key}._target_={target} cannot be imported: {error.__cause__ or error}. "
            "Your own module belongs in a file, in the folder given to --config-dir."
        ) from error


def bind(node: Config, key: str) -> "partial[Any]":
    """The node's `_target_` with its arguments, of which those that have a `_target_` are built first."""
    locate(node, key)
    # The config is resolved already, and Hydra would take a `${` in a path for one more interpolation.
    text = {name: value for name, value in node.items() if isinstance(value, str) and "${" in value}
    try:
        rest = {name: value for name, value in node.items() if name not in text}
        return partial(instantiate(rest, _partial_=True, _convert_="all"), **text)
    except InstantiationException as wrapped:
        raise wrapped.__cause__ or wrapped from None


def build(node: Config, key: str, **extra: object) -> Any:
    with blaming(node, key):
        return bind(node, key)(**extra)


@contextmanager
def blaming(node: Config, key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AssertionError, ImportError, FileNotFoundError) as error:
        message = str(error).rstrip(".")
        if re.split(r"\W", message)[0] in node:
            raise UserError(f"{key}.{message}.") from error
        values = " ".join(f"{key}.{name}={value}" for name, value in node.items() if value is not None)
        raise UserError(f"{message}, in: {values}") from error


def build_data(node: Config, model: ModelSettings | None = None) -> tuple[Dataset, DataSettings]:
    """Trials of one process share their data, until `forget_data`."""
    if node.get("interpolation", "") is None and model and (model.pretrained or model.weights):
        from losslab.trials.model import interpolation_of  # loads torchvision

        node = node | {"interpolation": interpolation_of(model.model_dump_json())}
    return _dataset(json.dumps(node)), split(DataSettings, node, "data")[0]


def build_source(node: Config) -> Source:
    return _source(json.dumps(split(DataSettings, node, "data")[1]))


def forget_data() -> None:
    likeness.cache_clear()
    _dataset.cache_clear()
    _source.cache_clear()


@lru_cache(maxsize=32)
def _dataset(text: str) -> Dataset:
    node = json.loads(text)
    return make_dataset(build_source(node), split(DataSettings, node, "data")[0])


@lru_cache(maxsize=4)
def _source(text: str) -> Source:
    return build(json.loads(text), "data")
