"""Who may write to a trial's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from losslab.errors import UserError


class BusyError(Exception):
    """Another process is training this trial."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock ends with its process, however that ends."""
    lock = FileLock(folder.parent / ".locks" / folder.name, blocking=False)
    try:
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise BusyError from error
    except OSError as error:
        raise UserError(f"output_dir={folder.parent} cannot be written to: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
