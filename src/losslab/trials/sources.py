"""Hashes of the source code that trains a trial.

Each file is read once per process, as it is imported once: the hash stands for the code that runs.
"""

import ast
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from hydra._internal.utils import _locate

from losslab.config.compose import Config, flatten
from losslab.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
_TRAINING_SIDE = ("data/*.py", "metrics/*.py", "models/*.py", "training/*.py", "scoreboard.py")
_TRAINING_SIDE_OF_TRIALS = ("assemble.py", "build.py", "finish.py", "model.py")
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def training_code(config: Config) -> str:
    """Our training-side files, and the user's modules that the config names outside the loss."""
    ours = {file for pattern in _TRAINING_SIDE for file in _PACKAGE.glob(pattern)}
    ours |= {_PACKAGE / "trials" / name for name in _TRAINING_SIDE_OF_TRIALS}
    return _hash(ours | _named_files(config, "data") | _named_files(config, "model"))


def tuned_code(config: Config) -> str:
    """The files of the losses in use, and of an optimizer or schedule of the user's own."""
    return _hash(set().union(*(_named_files(config, group) for group in ("loss", "optimizer", "scheduler"))))


def _named_files(config: Config, group: str) -> set[Path]:
    files: set[Path] = set()
    for key, target in flatten(config[group], f"{group}.").items():
        ours = str(target).startswith("losslab.") and not str(target).startswith("losslab.losses.")
        if key.endswith("._target_") and not ours and not str(target).startswith("torch."):
            files |= _files_of(key, str(target))
    return files


@cache
def _files_of(key: str, target: str) -> frozenset[Path]:
    """The file that defines `target`, and those that it imports from the user's code or from our losses."""
    try:
        name = inspect.unwrap(_locate(target)).__module__
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{key}={target} cannot be imported: {error.__cause__ or error}. "
            "Your own module belongs in the folder given to --config-dir."
        ) from error
    own = name.partition(".")[0]
    found: dict[str, Path] = {}
    waiting = [name]
    while waiting:
        module = waiting.pop()
        if module in found or (file := _source_file(module)) is None:
            continue
        if module.startswith("losslab"):
            followed = module.startswith("losslab.losses.")
        else:
            followed = module.partition(".")[0] == own or not any(map(file.is_relative_to, _LIBRARIES))
        if followed:
            found[module] = file
            waiting += _imports(module, file)
        elif module == "losslab.losses" and own != "losslab":  # the user's loss builds on one of ours
            waiting += _imports(module, file)
    return frozenset(found.values())


def _source_file(module: str) -> Path | None:
    """Finds a module without running it: it may be one that is imported inside a function."""
    origin = getattr(sys.modules.get(module), "__file__", None)
    if origin is None:
        parent = module.rpartition(".")[0]
        path = getattr(sys.modules.get(parent), "__path__", []) if parent else None
        origin = getattr(PathFinder.find_spec(module, path), "origin", None)
    return Path(origin).resolve() if origin and origin.endswith(".py") else None


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(_content(file))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


@cache
def _content(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


@cache
def _digest(file: Path) -> bytes:
    return hashlib.sha256(_content(file)).digest()


def _hash(files: set[Path]) -> str:
    return hashlib.sha256(b"".join(sorted(map(_digest, files)))).hexdigest()[:16]
