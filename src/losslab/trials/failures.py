"""What to tell the user about an exception."""

import traceback

from losslab.errors import UserError

OUT_OF_MEMORY = (
    "Out of memory. Lower data.batch_size (trainer.accumulate_grad_batches makes up for it), "
    "model.input_size or sweep.workers."
)


def expected(error: BaseException) -> str | None:
    """The whole story, for an error that needs no traceback."""
    if isinstance(error, UserError):
        return str(error)
    from_torch = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "std::bad_alloc")
    )
    return OUT_OF_MEMORY if from_torch or isinstance(error, MemoryError) else None


def explain(error: BaseException) -> tuple[str, str]:
    """A message, and the traceback."""
    return expected(error) or f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
