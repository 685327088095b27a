"""The one ordered prefetcher: later items are worked on while an earlier one's result is used."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


def in_order(futures: Iterable[Future[Loaded]], ahead: int) -> Generator[Loaded, None, None]:
    """Their results. A lazy `futures` is drawn at most `ahead` past the result being waited for."""
    waiting: deque[Future[Loaded]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def prefetched(
    load: Callable[[Item], Loaded], items: Iterable[Item], threads: int, ahead: int | None = None
) -> Generator[Loaded, None, None]:
    """`map`, in threads. Closing it drops the items that have not been started."""
    if not threads:
        yield from map(load, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order((pool.submit(load, item) for item in items), ahead or threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
