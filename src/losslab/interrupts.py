"""Ctrl-C and SIGTERM as an exception that no library mistakes for a reason to exit with status 0."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_received: list[int] = []
_deferring: list[None] = []


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.name = signal.Signals(number).name
        self.exit_status = 128 + number


def raise_on(*numbers: int) -> None:
    """Only the first signal raises, so that a second one cannot cut the clearing up short."""

    def handle(number: int, frame: FrameType | None) -> None:
        if not _received:
            _received.append(number)
            if not _deferring:
                raise Interrupted(number)

    for number in numbers:
        signal.signal(number, handle)
    sys.unraisablehook = _report_unraisable


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    if not isinstance(unraisable.exc_value, Interrupted):  # `check` raises that one again
        sys.__unraisablehook__(unraisable)


@contextmanager
def deferred() -> Iterator[None]:
    """For steps that must not be parted, such as submitting a job and noting its number."""
    _deferring.append(None)
    try:
        yield
    finally:
        _deferring.pop()
    check()


def check() -> None:
    """Raise again, in case the signal came inside a destructor, where Python drops exceptions."""
    if _received:
        raise Interrupted(_received[0])
