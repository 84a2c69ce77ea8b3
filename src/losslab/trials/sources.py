"""Hashes of the source code that trains a trial.

The code that reads and splits images is not among it, since the data's fingerprint stands for what it gives.
"""

import ast
import gc
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from losslab.config.compose import Config
from losslab.trials.build import locate
from losslab.trials.essence import essence, spelled_out

_PACKAGE = Path(__file__).resolve().parents[1]
_TRAINING_SIDE = (
    *("training/*", "metrics/*", "records/formulas", "scoreboard"),
    *(
        f"data/{name}"
        for name in (
            "activations",
            "augment",
            "feeds",
            "mixing",
            "module",
            "samplers",
            "statistics",
            "streams",
        )
    ),
    *(f"models/{name}" for name in ("backbones", "classifier", "sprintnet", "stages", "weights")),
    *(f"models/{name}" for name in ("convolutions", "depthwise", "small_maps", "winograd")),
    *(f"trials/{name}" for name in ("assemble", "frozen", "model", "objective")),
)


def training_code() -> str:
    return _hash(_our_files())


def parts_code(settings: Config) -> str:
    """The files of the user's own backbone, callbacks and transform."""
    return _hash(named_files(settings, "model", "callbacks", "data.transform"))


def model_code(settings: Config) -> str:
    """All that a frozen backbone's output depends on."""
    ours = frozenset(
        file
        for file in _our_files()
        if file.parent.name == "models" or file.stem in ("augment", "activations")
    )
    return _hash(ours | named_files(settings, "model"))


def tuned_code(settings: Config) -> str:
    """The files of the losses in use, and of an optimizer or schedule of the user's own."""
    return _hash(named_files(settings, "loss", "optimizer", "scheduler"))


def forget() -> None:
    for memo in (_files_of, _library_folders, _essence, _digest):
        memo.cache_clear()


@cache
def _our_files() -> frozenset[Path]:
    return frozenset(file for pattern in _TRAINING_SIDE for file in _PACKAGE.glob(f"{pattern}.py"))


def named_files(settings: Config, *groups: str) -> frozenset[Path]:
    inside = tuple(f"{group}." for group in groups)
    named = (
        pair for key, value in settings.items() if key.startswith(inside) for pair in targets(key, value)
    )
    return frozenset().union(*(_files_of(key, target) for key, target in named if _is_hashed(target)))


def _is_hashed(target: str) -> bool:
    others = ("losslab.", "torch.", "torchvision.", "timm.", "pytorch_lightning.")
    return target.startswith("losslab.losses.") or not target.startswith(others)


def targets(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Each `_target_` within a setting, with the key of its node."""
    if key.endswith("._target_"):
        yield key.removesuffix("._target_"), str(value)
    elif isinstance(value, list | dict):
        for name, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from targets(f"{key}.{name}", each)


@cache
def _files_of(key: str, target: str) -> frozenset[Path]:
    """The file that defines `target`, and those that it imports from the user's code or from our losses."""
    name = inspect.unwrap(locate({"_target_": target}, key)).__module__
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
            followed = module.partition(".")[0] == own or not any(
                map(file.is_relative_to, _library_folders())
            )
        if followed:
            found[module] = file
            waiting += _imports(module, file)
        elif module == "losslab.losses" and own != "losslab":  # the user's loss builds on one of ours
            waiting += _imports(module, file)
    return frozenset(found.values())


@cache
def _library_folders() -> list[Path]:
    """Wherever packages were installed, which on a cluster is often a folder in PYTHONPATH."""
    installed = (each for each in sys.path if any(Path(each).glob("*.dist-info")))
    return [Path(each).resolve() for each in (sysconfig.get_path("stdlib"), *installed)]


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
    for node in ast.walk(_essence(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


@cache
def _essence(file: Path) -> ast.Module:
    """Read once, as a module is imported once, so that the hash stands for the code that runs."""
    source, collecting = file.read_bytes(), gc.isenabled()
    gc.disable()  # Python 3.11's parser raises a SystemError if a finalizer parses meanwhile
    try:
        return essence(ast.parse(source, file))
    finally:
        if collecting:
            gc.enable()


@cache
def _digest(file: Path) -> bytes:
    return hashlib.sha256(spelled_out(_essence(file)).encode()).digest()


def _hash(files: frozenset[Path]) -> str:
    return hashlib.sha256(b"".join(sorted(map(_digest, files)))).hexdigest()[:16]
