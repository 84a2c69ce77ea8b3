"""Names, lists and counts inside messages."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Spell out the characters that would break a line, a file's encoding or an SVG."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def some(names: Sequence[str], limit: int = 8) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(map(repr, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def lines(items: Sequence[str]) -> str:
    """Every item, each on an indented line of its own."""
    return "".join(f"\n  {item}" for item in items)


def data_title(data: Mapping[str, Any]) -> str:
    """What to call the images of a data config: the user's own go by their folder or file."""
    place = data.get("root") or data.get("manifest") or (data.get("train") or {}).get("root")
    if "image_size" not in data or not place:
        return str(data.get("name"))
    path = Path(os.path.abspath(Path(str(place)).expanduser()))  # noqa: PTH100 (links stay as they were typed)
    *above, name = (path if data.get("root") or not data.get("manifest") else path.parent).parts
    while len(above) > 1 and name.partition("/")[0].lower() in ("data", "images", "imgs", "train", "dataset"):
        name = f"{above.pop()}/{name}"
    return printable(name.removesuffix(".npz"))
