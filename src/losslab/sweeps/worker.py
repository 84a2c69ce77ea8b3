"""A process that does jobs one after another, and so pays for imports and decoded data once."""

import gc
import importlib
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from losslab.trials import interrupts

REPORT_SECONDS = 0.2


def serve(connection: Connection, *, warm: bool) -> None:
    gc.disable()  # imports make millions of objects and free none
    from losslab.trials.run import run_job

    if warm:
        importlib.import_module("losslab.trials.session")
    last = 0.0

    def notify(event: object) -> None:
        nonlocal last
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        if not isinstance(event, float) or event.is_integer() or time.monotonic() > last + REPORT_SECONDS:
            last = time.monotonic()
            with suppress(OSError):  # the parent is gone, and its lifeline will say so
                connection.send(event)

    while True:
        connection.send(run_job(connection.recv(), notify))
        gc.collect(2 if gc.isenabled() else 0)  # a Trainer and its module hold each other
        interrupts.check()


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the parent's end closes, which SIGKILL does too
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and decides
    channel, lifeline, warm = map(int, sys.argv[1:])
    status = 0
    try:
        interrupts.raise_on(signal.SIGTERM)
        threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
        serve(Connection(channel), warm=bool(warm))
    except (EOFError, ConnectionError):
        pass
    except interrupts.Interrupted as interrupted:
        status = interrupted.exit_status
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(status)


if __name__ == "__main__":
    main()
