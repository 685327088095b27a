"""`detect` on a pipe: a line for each window, and a record even after Ctrl-C."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from threading import Event as Signal
from typing import Any

from earwitness.audio.pipe import is_pipe
from earwitness.inference.detection import Detection
from earwitness.inference.inputs import Input
from earwitness.inference.jobs import Job
from earwitness.inference.live import Event
from earwitness.inference.matching import Searchable
from earwitness.inference.model import Knowns

INTERRUPTED = 128 + signal.SIGINT


class Live:
    """Follows pipes, or with `on_stdout` every input. Other inputs go to `job`, in batches."""

    def __init__(
        self,
        job: Job,
        prior: float,
        claimed: Knowns,
        gallery: Searchable | None,
        *,
        on_stdout: bool,
    ) -> None:
        self._listener = cache(partial(job.model.listener, prior, job.ignore, claimed, gallery))
        self._job, self._prior, self._on_stdout = job, prior, on_stdout
        self._stop = Signal()

    @property
    def status(self) -> int:
        return INTERRUPTED if self._stop.is_set() else 0

    def detect(self, items: Iterable[Input], heard: Callable[[float], None]) -> Iterator[Detection]:
        for followed, run in groupby(items, self._follows):
            if followed:
                yield from map(self._follow, run)
            else:
                self._go_on()
                yield from self._job.detect(run, prior=self._prior, heard=heard)

    def _follows(self, item: Input) -> bool:
        return not self._job.ray and (self._on_stdout or is_pipe(item.source))

    def _go_on(self) -> None:
        if self._stop.is_set():
            raise KeyboardInterrupt

    def _follow(self, item: Input) -> Detection:
        self._go_on()
        listener = self._listener()
        with ExitStack() as stack:
            if is_pipe(source := item.source):
                with suppress(OSError):  # the record will say why
                    if isinstance(source, str | os.PathLike):
                        source = stack.enter_context(Path(source).open("rb"))
                    stack.enter_context(_ended_by_ctrl_c(source, self._stop))
            return listener.follow(replace(item, source=source), self._show, self._stop)

    def _show(self, event: Event) -> None:
        if self._on_stdout:
            print(json.dumps(event, default=vars), flush=True)
        else:
            span = f"start {event.start:8.3f}  end {event.end:8.3f}"
            print(f"window  {span}  score {event.score:+.2f}", file=sys.stderr, flush=True)


@contextmanager
def _ended_by_ctrl_c(pipe: Any, stop: Signal) -> Iterator[None]:
    """The first Ctrl-C ends the input, even while its writer is silent; a second, the program."""

    def end(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        stop.set()
        with Path(os.devnull).open("rb") as nothing:  # Python retries the read, and meets this
            os.dup2(nothing.fileno(), pipe.fileno())

    usual = signal.signal(signal.SIGINT, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
