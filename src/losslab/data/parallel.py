"""This machine's cores, and work done ahead of its consumer in threads."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import psutil

Item = TypeVar("Item")
Result = TypeVar("Result")


BUSY = 0.4  # the share of our cores that other programs must keep occupied


def _our_cores() -> Collection[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)


def cores() -> int:
    return len(_our_cores())


def threads_if_busy() -> int | None:
    """As many as there are idle cores. torch's threads spin while they wait for one that has no core."""
    for seconds in (0.1, 1.0):  # a moment's load changes nothing
        loads = psutil.cpu_percent(seconds, percpu=True)
        taken = sum(load / 100 for core, load in enumerate(loads) if core in _our_cores())
        if taken < BUSY * cores():
            return None
    return max(1, int(cores() - taken))


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, in order. Unlike `Executor.map`, it holds at most two results per thread."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
