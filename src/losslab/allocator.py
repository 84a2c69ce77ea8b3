"""By default glibc hands each large tensor back to the system, and every batch faults it in again."""

import ctypes
import platform

_OPTIONS = {"MALLOC_MMAP_MAX_": (-4, 0), "MALLOC_TRIM_THRESHOLD_": (-1, 2**31 - 1)}  # mallopt's arguments
KEEP_FREED_MEMORY = {name: str(value) for name, (_, value) in _OPTIONS.items()}  # for a new process


def keep_freed_memory() -> None:
    """In this process, which must be ours and not a user's program."""
    if platform.libc_ver()[0] == "glibc":
        for option in _OPTIONS.values():
            ctypes.CDLL(None).mallopt(*option)
