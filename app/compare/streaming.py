"""Running several images at once while their results are used one by one, in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from quantscope.runtimes.nvidia import on_callers_stream
from quantscope.runtimes.providers import core_count

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_WORKERS = 4
_MOST_BYTES_IN_FLIGHT = 2**30


def worker_count() -> int:
    """Whole images share out over cores better than the layers of one image do."""
    return min(core_count(), _MOST_WORKERS)


def threads_per_model() -> int:
    """Workers share a model's pool of threads, and each also computes on its own."""
    return core_count() - worker_count() + 1


def in_order(
    work: Callable[[Item], Outcome], items: Iterable[Item], bytes_each: int
) -> Generator[tuple[Item, Future[Outcome]], None, None]:
    """Futures in the order of their items, with only a few in memory at any time.

    Sums are then added in one order, and come out the same whatever the number of workers.
    """
    ahead = max(1, min(worker_count(), _MOST_BYTES_IN_FLIGHT // max(bytes_each, 1)))
    waiting: deque[tuple[Item, Future[Outcome]]] = deque()
    work = on_callers_stream(work)
    pool = ThreadPoolExecutor(ahead, "quantscope-run")
    try:
        for item in items:
            waiting.append((item, pool.submit(work, item)))
            if len(waiting) > ahead:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()
    finally:
        pool.shutdown(cancel_futures=True)
