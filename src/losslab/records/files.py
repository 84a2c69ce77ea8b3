"""The files of a trial's folder, and what it means when one cannot be read."""

import csv
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from losslab.errors import UserError

FORMAT = 2  # of result.json and of a sweep's plan. Format 1 lacks keys and files, and differs in no other way

RESULT = "result.json"
CONFIG = "config.yaml"
HISTORY = "history.csv"
PREDICTIONS = "predictions.csv"
DETAILS = "details.json"
IMAGES = "images.npz"
MODEL = "model.safetensors"
CHECKPOINT = "last.ckpt"
ALL = (RESULT, CONFIG, HISTORY, PREDICTIONS, DETAILS, IMAGES, MODEL, CHECKPOINT)

Record = TypeVar("Record")


class UnreadableError(UserError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}.")
        self.path, self.reason = path, reason


class DamagedError(UnreadableError):
    """The file is cut short, garbled or gone, so that only making it again can help."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "content"
        raise DamagedError(path, f"{place}: {first['msg']}") from error
    except FileNotFoundError as error:
        raise DamagedError(path, "it is missing") from error
    except OSError as error:
        raise UnreadableError(path, error.strerror or str(error)) from error
    except (
        ValueError,
        KeyError,
        EOFError,
        csv.Error,
        yaml.YAMLError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DamagedError(path, f"it is damaged ({' '.join(str(error).split())})") from error


def read_versioned(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    found = content.get("format") if isinstance(content, dict) else None
    if not isinstance(found, int) or found < 1:
        raise ValueError(f"its format is {found}")
    if found > FORMAT:
        raise UnreadableError(
            path, f"its format is {found}, and this losslab reads up to {FORMAT}; upgrade losslab"
        )
    return content


def typed(shape: type[Record], content: object) -> Record:
    return _adapter(shape).validate_python(content)  # type: ignore[arg-type]


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
