"""What the user is told when something is amiss, without a traceback."""

import sys
from contextlib import suppress

OUT_OF_MEMORY = (
    "Out of memory. Lower data.batch_size (trainer.accumulate_grad_batches makes up for it), "
    "model.input_size or sweep.workers."
)


class UserError(Exception):
    """A fault that the user can mend. The message names the setting or file, and what would be right."""


class NoWeightsError(UserError):
    """Published weights cannot be had."""


def expected(error: BaseException) -> str | None:
    """The whole message, for an error that needs no traceback."""
    from_lightning = type(error).__name__ == "MisconfigurationException" or str(error).startswith(
        "Early stopping conditioned on metric"
    )
    if isinstance(error, UserError) or from_lightning:
        return str(error)
    from_torch = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "std::bad_alloc")
    )
    return OUT_OF_MEMORY if from_torch or isinstance(error, MemoryError) else None


def notice(text: str) -> None:
    """One line from a worker. On a terminal it wipes the parent's progress bar, which is redrawn below."""
    with suppress(OSError, ValueError):  # a closed console must not stop a trial
        sys.stderr.write(("\r\x1b[2K" if sys.stderr.isatty() else "") + text + "\n")
