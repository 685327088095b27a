"""Scores a recording while it is still arriving."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earwitness.audio.decoding import Chunks, name_of
from earwitness.errors import AudioError, UsageError
from earwitness.inference.detection import Detection, WindowScore
from earwitness.inference.engine import Analysis, Span, analyse, gather, read
from earwitness.inference.inputs import Input
from earwitness.runtime.passes import Pass, WindowResult

OnWindow: TypeAlias = Callable[[WindowScore], object]
WINDOWS_AHEAD = 256  # lets a pipe that is faster than real time keep every core busy


@dataclass(frozen=True)
class Listener:
    passes: list[Pass]
    judge: Callable[[Analysis], Detection]

    def follow(
        self,
        item: Input,
        on_window: OnWindow,
        *,
        stop: Event | None = None,
        ahead: int = WINDOWS_AHEAD,
    ) -> Detection:
        """The record that `analyse` leads to, with each of its windows reported once it is known.

        The caller's thread reads, at most `ahead` windows past the last one reported. Setting
        `stop` ends the recording where it is, and marks it as truncated.
        """
        if all(one.windowing == self.passes[0].windowing for one in self.passes):
            analysis, reported = self._analyse(item, on_window, stop, ahead), True
        else:  # which member's windows make the timeline is known only at the end
            (analysis,), reported = analyse(self.passes, [item]), False
        analysis.truncated |= bool(stop and stop.is_set())
        record = self.judge(analysis)
        for window in () if reported else record.windows:
            on_window(window)
        return record

    def _analyse(
        self, item: Input, on_window: OnWindow, stop: Event | None, ahead: int
    ) -> Analysis:
        analysis = Analysis(item, item.error)
        results: list[tuple[Span, WindowResult]] = []
        reports: deque[Future[None]] = deque()

        def report(span: Span, parts: list[Future[WindowResult]]) -> None:
            results.append((span, {k: v for part in parts for k, v in part.result().items()}))
            for window in self.judge(gather(Analysis(item), results[-1:])).windows:
                on_window(window)

        def settle(unfinished: int) -> None:
            """Raises what a report raised, which is how a closed stdout ends an endless input."""
            while reports and (len(reports) > unfinished or reports[0].done()):
                reports.popleft().result()

        reporter, windowing = ThreadPoolExecutor(1), self.passes[0].windowing
        try:
            for span, samples in read(analysis, windowing, lambda _: settle(ahead), stop):
                parts = [one.batcher.submit(samples) for one in self.passes]
                reports.append(reporter.submit(report, span, parts))
                settle(ahead)
            settle(0)
        finally:
            reporter.shutdown(cancel_futures=True)
        return gather(analysis, results)


class Stream:
    """`feed` it samples, then `finish`; leaving a `with` block does that too. For one thread.

    Decoding and windowing pull their input, so they run in a thread that takes turns with the
    caller's: each gets a message from the other, works, and answers.
    """

    def __init__(self, listener: Listener, sample_rate: int, channel: int | None) -> None:
        self._chunks: SimpleQueue[NDArray[Any] | None] = SimpleQueue()
        self._answers: SimpleQueue[_Answer] = SimpleQueue()
        self._outcome: Detection | Exception | None = None
        self._end = weakref.finalize(self, self._chunks.put, None)  # a dropped stream ends too
        self._end.atexit = False
        arguments = listener, sample_rate, channel, self._chunks, self._answers
        Thread(target=_take_turns, args=arguments, daemon=True).start()
        self.feed(np.zeros(0))  # a wrong rate is refused here

    def feed(self, chunk: ArrayLike) -> list[WindowScore]:
        """The windows that `chunk` completes. It is `[samples]` or `[samples, channels]`."""
        if not self._end.alive:
            raise UsageError("this stream has ended, and takes no more audio")
        self._chunks.put(np.array(chunk))
        return self._wait()

    def finish(self) -> Detection:
        """The record of all that was fed. It has the last windows too, which `feed` never gave."""
        self._end()
        while self._outcome is None:
            self._wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not failure and self._end.alive:
            self.finish()
        self._end()

    def _wait(self) -> list[WindowScore]:
        answer = self._answers.get()
        if isinstance(answer, list):
            return answer
        self._outcome = answer
        self.finish()
        return []


_Answer: TypeAlias = list[WindowScore] | Detection | Exception


def _take_turns(
    listener: Listener,
    sample_rate: int,
    channel: int | None,
    chunks: SimpleQueue[NDArray[Any] | None],
    answers: SimpleQueue[_Answer],
) -> None:
    """Answers each chunk with its windows, and the end with the record or an error."""
    scored: list[WindowScore] = []

    def arrays() -> Iterator[NDArray[Any]]:
        while (chunk := chunks.get()) is not None:
            yield chunk
            answers.put(scored.copy())
            scored.clear()

    source = Chunks(arrays(), sample_rate)
    item = Input(source, name_of(source), name_of(source), channel)
    try:
        record = listener.follow(item, scored.append, ahead=0)
        answers.put(AudioError(record.error) if record.error else record)
    except Exception as error:
        answers.put(error)
