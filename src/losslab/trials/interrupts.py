"""Ctrl-C and SIGTERM as an exception that no library mistakes for a reason to exit with status 0."""

import signal
from types import FrameType

_received: list[int] = []


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


def raise_on(*numbers: int) -> None:
    """Only the first signal raises, so that a second one cannot cut the clearing up short."""

    def handle(number: int, frame: FrameType | None) -> None:
        if not _received:
            _received.append(number)
            raise Interrupted(number)

    for number in numbers:
        signal.signal(number, handle)


def check() -> None:
    """Raise again, in case the signal came inside a destructor, where Python drops exceptions."""
    if _received:
        raise Interrupted(_received[0])
