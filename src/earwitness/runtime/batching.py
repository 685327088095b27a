"""The one batching pipeline: recordings are read in threads while their windows are encoded."""

import os
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import takewhile
from typing import Any, Generic, TypeVar

from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.prefetching import prefetched

Job = TypeVar("Job")
Note = TypeVar("Note")
Result = TypeVar("Result")
BATCH_SAMPLES = {"cpu": 1, "cuda": 512 * SAMPLE_RATE}  # a batch ends once it has this many
WAITING_FOR_A_WORKER = {"cpu": 8, "cuda": 512}
GPU_WORKERS = 2
JOBS_AHEAD = 256


class Batcher(Generic[Result]):
    """Runs `compute` on the windows of any number of callers, in shared batches.

    `compute` takes groups of equally long windows, and gives a result for each window of each.
    On a CPU each core works through windows of its own, which beats sharing every operation. It
    takes one at a time: a float product may round by its shape, so a window's result would depend
    on which others happened to be waiting.
    """

    def __init__(
        self,
        compute: Callable[[list[list[Waveform]]], Sequence[Sequence[Result]]],
        device: str,
        cores: int,
        start_thread: Callable[[], None] | None = None,
    ) -> None:
        self._compute, self._device = compute, device
        self._workers = cores if device == "cpu" else GPU_WORKERS
        self._readers = cores
        self._start_thread = start_thread
        self.start_afresh()
        _batchers.add(self)

    def start_afresh(self) -> None:
        """A forked child has its parent's queue and locks, but none of the threads."""
        self._pool = ThreadPoolExecutor(self._workers, initializer=self._start_thread)
        self._waiting: deque[tuple[Waveform, Future[Result]]] = deque()
        self._lock = threading.Lock()
        self._room = threading.Semaphore(self._workers * WAITING_FOR_A_WORKER[self._device])

    def submit(self, window: Waveform) -> Future[Result]:
        """Waits while the queue is full, which is what bounds memory."""
        future: Future[Result] = Future()
        self._room.acquire()
        self._waiting.append((window, future))
        self._pool.submit(self._run_batch)
        return future

    def map(
        self, read: Callable[[Job], Iterable[tuple[Note, Waveform]]], jobs: Iterable[Job]
    ) -> Generator[tuple[Job, list[tuple[Note, Result]]], None, None]:
        """Each job, in order, with the note and the result of each window that `read` gave."""
        stopped = threading.Event()

        def start(job: Job) -> tuple[Job, list[tuple[Note, Future[Result]]]]:
            windows = takewhile(lambda _: not stopped.is_set(), read(job))
            return job, [(note, self.submit(window)) for note, window in windows]

        try:
            with closing(prefetched(start, jobs, self._readers, JOBS_AHEAD)) as started:
                for job, futures in started:
                    yield job, [(note, future.result()) for note, future in futures]
        finally:
            stopped.set()

    def _run_batch(self) -> None:
        alike: dict[int, list[tuple[Waveform, Future[Result]]]] = defaultdict(list)
        with self._lock:
            samples, share = 0, -(-len(self._waiting) // self._workers)
            while share and samples < BATCH_SAMPLES[self._device]:
                window, future = self._waiting.popleft()
                alike[len(window)].append((window, future))
                samples, share = samples + len(window), share - 1
                self._room.release()
        if not alike:
            return
        futures = [future for group in alike.values() for _, future in group]
        try:
            results = self._compute([[window for window, _ in group] for group in alike.values()])
        except Exception as error:
            for future in futures:
                future.set_exception(error)
            return
        for future, result in zip(futures, (r for group in results for r in group), strict=True):
            future.set_result(result)


def _after_fork() -> None:
    for batcher in _batchers:
        batcher.start_afresh()


_batchers: weakref.WeakSet[Batcher[Any]] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
