"""Lists of files and classes inside messages."""

from collections.abc import Sequence


def some(names: Sequence[str], limit: int = 8) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(map(repr, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def lines(items: Sequence[str]) -> str:
    """Every item, each on an indented line of its own."""
    return "".join(f"\n  {item}" for item in items)
