"""What the user is told when something is amiss, without a traceback."""

import sys
from contextlib import suppress


class UserError(Exception):
    """A fault that the user can mend. The message names the setting or file, and what would be right."""


def notice(text: str) -> None:
    """One line from a worker. On a terminal it wipes the parent's progress bar, which is redrawn below."""
    with suppress(OSError, ValueError):  # a closed console must not stop a trial
        sys.stderr.write(("\r\x1b[2K" if sys.stderr.isatty() else "") + text + "\n")
