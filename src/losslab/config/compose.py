"""Hydra's composition, with errors that name the setting at fault."""

import copy
import difflib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from losslab.errors import UserError
from losslab.scoreboard import METRICS, mode

Config = dict[str, Any]

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout holds it beside src/.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
NAMED_GROUPS = ("data", "model", "loss", "optimizer", "scheduler")
GROUPS = (*NAMED_GROUPS, "trainer", "callbacks", "logger", "experiment")
# Settings whose values are paths or names, and so may hold anything.
_PATH = re.compile(r"output_dir|model\.weights|data\.(.+\.)?(root|manifest|path|data_dir|data_files)")
_NAME = re.compile(
    r"data\.\w+_(column|key|pattern)|data\.(in|ex)clude|logger\.(project|entity|group|name|notes)"
)


def _mode_of(monitor: str) -> str:
    metric = monitor.rpartition("/")[2]
    return mode(metric) if metric in METRICS else "min"


OmegaConf.register_new_resolver("mode_of", _mode_of, replace=True)


class UnknownKeyError(UserError):
    """An override names a key that this config lacks."""


class Composer:
    """Composes configs from conf/ and the user's folders, whose modules it also makes importable."""

    def __init__(self, config_dirs: Sequence[Path | str] = ()) -> None:
        search_path = create_config_search_path(f"file://{CONF}")
        self.folders = [CONF]
        for folder in (Path(each).expanduser().resolve() for each in config_dirs):
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder.")
            search_path.prepend("command-line", f"file://{folder}")
            self.folders.append(folder)
            if str(folder) not in sys.path:
                sys.path.append(str(folder))
        setup_globals()
        self.loader = ConfigLoaderImpl(search_path)  # hydra.initialize would clash with a caller's own Hydra
        self._parser = OverridesParser.create(self.loader)
        self._bases: dict[tuple[str, ...], Config] = {}
        self._parsed: dict[str, Override] = {}
        self._choices: dict[str, list[str]] = {}

    def command(self, overrides: Sequence[str]) -> tuple[str, ...]:
        """The arguments of `losslab train` that compose these overrides."""
        return (*(f"--config-dir={folder}" for folder in self.folders[1:]), *overrides)

    def choices(self, group: str) -> list[str]:
        if group == "experiment":  # experiments lie in subfolders too
            roots = [folder / group for folder in self.folders]
            files = (file.relative_to(root) for root in roots for file in root.rglob("*.yaml"))
            return sorted({file.with_suffix("").as_posix() for file in files})
        if group not in self._choices:
            self._choices[group] = sorted(self.loader.get_group_options(group))
        return self._choices[group]

    def parse(self, override: str) -> Override:
        if override not in self._parsed:
            try:
                self._parsed[override] = self._parser.parse_overrides([self._forgiving(override)])[0]
            except HydraException as error:
                key, equals, value = override.partition("=")
                raise UserError(
                    f"Cannot read {override!r}: {str(error).splitlines()[0]}. "
                    + (
                        f"If the value is text, quote it twice: \"{key}='{value}'\""
                        if equals and value and key == key.strip()
                        else "An override is key=value, with no spaces around the =."
                    )
                ) from error
        return self._parsed[override]

    def _forgiving(self, override: str) -> str:
        """Accept `+experiment=x` and `logger=null`, and quote a path or name that Hydra would misread."""
        key, equals, value = override.partition("=")
        name = key.lstrip("+")
        if name in GROUPS:
            return name + equals + ("none" if value == "null" and "none" in self.choices(name) else value)
        if value in ("", "null") or value[0] in "'\"" or not (_PATH.fullmatch(name) or _NAME.fullmatch(name)):
            return override
        if name.endswith("clude") and re.fullmatch(r"\[.*\]", value):  # a list
            return override
        literal = name.endswith("_pattern")  # in which a comma starts no sweep
        with suppress(OSError):
            literal |= bool(_PATH.fullmatch(name)) and Path(value).expanduser().exists()
        if not literal and "," in value and ", " not in value:  # a sweep
            return override
        text = re.sub(r"(\\*)('|$)", lambda end: 2 * end[1] + (end[2] and "\\'"), value)
        return f"{key}='{escaped(text) if literal else text}'"

    def load(self, overrides: Sequence[str], run_mode: RunMode = RunMode.RUN) -> DictConfig:
        """Hydra's own config for these overrides, with its `hydra` node."""
        lines = []
        for parsed in map(self.parse, overrides):
            group, value = parsed.key_or_group, parsed.value()
            for name in (value if isinstance(value, list) else [value]) if group in GROUPS else ():
                if isinstance(name, str) and name not in self.choices(group):
                    raise UserError(f"{group}={name} does not exist. {advice(name, self.choices(group))}")
            if group == "hydra/launcher" and "submitit" in str(value) and not find_spec("submitit"):
                raise UserError(
                    f"{group}={value} needs the slurm extra. In the checkout: scripts/setup slurm"
                )
            lines.append(str(parsed.input_line))
        with _config_errors():
            return self.loader.load_configuration("config", lines, run_mode, from_shell=False)

    def is_plain(self, override: str) -> bool:
        """Whether the override only sets one of our keys."""
        parsed = self.parse(override)
        key = parsed.key_or_group
        structural = key in GROUPS or "/" in key or key.startswith("hydra.") or parsed.package is not None
        return not (structural or parsed.is_delete() or self.choices(key))

    def compose(self, overrides: Sequence[str], unknown: dict[str, UserError] | None = None) -> Config:
        """The resolved config. With `unknown`, keys that it lacks are collected there and skipped.

        Hydra needs a tenth of a second per config, so it runs once per choice of groups.
        """
        structure = tuple(each for each in overrides if not self.is_plain(each))
        if structure not in self._bases:
            self._bases[structure] = self._base(structure)
        config = copy.deepcopy(self._bases[structure])
        for parsed in map(self.parse, filter(self.is_plain, overrides)):
            try:
                _assign(config, parsed.key_or_group, parsed.value(), add=parsed.type != OverrideType.CHANGE)
            except UnknownKeyError as error:
                if unknown is None:
                    raise
                unknown[parsed.key_or_group] = error
        with _config_errors():
            node = OmegaConf.create(config)
            return cast(Config, OmegaConf.to_container(node, resolve=True, throw_on_missing=True))

    def _base(self, structure: Sequence[str]) -> Config:
        config = cast(Config, OmegaConf.to_container(self.load(structure)))
        chosen = config.pop("hydra")["runtime"]["choices"]
        for group in NAMED_GROUPS:
            if not isinstance(config.get(group), dict):
                raise UserError(
                    f"{group} is missing or empty. Choose from: {', '.join(self.choices(group))}."
                )
            config[group].setdefault("name", chosen[group])
        return config


def escaped(text: str) -> str:
    """So that OmegaConf takes no part of it for an interpolation."""
    return re.sub(r"(\\*)\$\{", lambda found: 2 * found[1] + "\\${", text)


def _assign(config: Config, key: str, value: object, *, add: bool) -> None:
    *parents, last = parts = key.split(".")
    node: Any = config
    for depth, part in enumerate(parts):
        if add and isinstance(node, dict) and node.get(part) is None:
            node[part] = {} if depth < len(parents) else None
        if not isinstance(node, dict) or part not in node:
            owner = ".".join(parts[:depth])
            if not isinstance(node, dict):
                why = f"is null. To fill it, write +{key}" if node is None else "is a single value"
                raise UnknownKeyError(f"{key} is not a setting: {owner} {why}.")
            where = f" of {owner}={node['name']}" if owner in NAMED_GROUPS else ""
            valid = [f"{owner}.{name}".lstrip(".") for name in node if not name.startswith("_")]
            nested = [each for each in flatten(config) if each.endswith(part) and each not in valid]
            hint = advice(key, valid, nested if depth == 0 else ())
            plus = f" To add it, write +{key}." if owner not in ("", "model", "sweep") else ""
            raise UnknownKeyError(f"{key} is not a setting{where}. {hint}{plus}")
        if depth < len(parents):
            node = node[part]
    if key != "trainer.devices":  # which may also be a list, or auto
        _check_type(key, node[last], value)
    both_nodes = isinstance(node[last], dict) and isinstance(value, dict)
    node[last] = {**node[last], **cast(Config, value)} if both_nodes else value


def _check_type(key: str, default: object, value: object) -> None:
    if isinstance(value, str) and "${" in value:
        return
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise UserError(f"{key}={value} should be true or false.")
    elif isinstance(default, int | float) and isinstance(value, bool | str):
        raise UserError(f"{key}={value} should be a number, such as {default}.")
    elif isinstance(default, list) and not isinstance(value, list | None):
        raise UserError(f"{key}={value} should be a list, such as '{key}=[{value}]'.")


def advice(typed: str, valid: Sequence[str], likely: Iterable[str] = ()) -> str:
    close = [*likely, *difflib.get_close_matches(typed, valid, n=1, cutoff=0.75)]
    return (f"Did you mean {close[0]}? " if close else "") + f"Choose from: {', '.join(valid)}."


@contextmanager
def _config_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(
            f"{error.full_key} has no default. Add {error.full_key}=... to the command."
        ) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(str(error).split("Config search path:")[0].strip() or str(error.__cause__)) from error


def flatten(config: Config, prefix: str = "") -> Config:
    """Nested keys as dotted ones."""
    flat: Config = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def compose_config(overrides: Sequence[str], config_dirs: Sequence[Path | str] = ()) -> Config:
    return Composer(config_dirs).compose(overrides)


def choices(group: str) -> list[str]:
    return Composer().choices(group)
