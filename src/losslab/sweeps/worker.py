"""A process that does jobs one after another, and so pays for imports and decoded data once."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from losslab import interrupts

if TYPE_CHECKING:
    from losslab.trials.job import Message

REPORT_SECONDS = 0.2


def serve(connection: Connection, *, warm: bool) -> None:
    gc.disable()  # imports make millions of objects and free none
    from losslab.trials.job import Stepped
    from losslab.trials.run import load_training, run_job

    if warm:
        load_training()
    last = 0.0

    def send(message: "Message") -> None:
        nonlocal last
        routine = isinstance(message, Stepped) and not message.epochs_done.is_integer()
        if not routine or time.monotonic() > last + REPORT_SECONDS:
            last = time.monotonic()
            with suppress(OSError):  # the parent is gone, and its lifeline will say so
                connection.send(message)

    while True:
        job = connection.recv()
        interrupts.raise_on(signal.SIGTERM)
        ended = run_job(job, send)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # between jobs there is nothing to record
        interrupts.check()
        sys.stdout.flush()
        connection.send(ended)
        gc.collect(2 if gc.isenabled() else 0)  # a Trainer and its module hold each other


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the parent's end closes, which SIGKILL does too
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and decides
    channel, lifeline, warm = map(int, sys.argv[1:])
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    try:
        serve(Connection(channel), warm=bool(warm))
    except (EOFError, ConnectionError):
        pass
    except interrupts.Interrupted as interrupted:
        sys.exit(interrupted.exit_status)


if __name__ == "__main__":
    main()
