"""The bounded queue of requests, and the threads that do their work."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from earwitness.server.forms import Form
from earwitness.server.limits import Limits
from earwitness.server.monitoring import Metrics
from earwitness.server.places import Places
from earwitness.server.schemas import DIGEST_HEADER
from earwitness.server.uploads import Upload, read_form

Result = TypeVar("Result")
AnyForm = TypeVar("AnyForm", bound=Form)
# Enough callers to keep every core's batches full, and to let a short file pass a few long ones.
THREADS = max(8, 2 * (os.cpu_count() or 1))


class Queue:
    """Checking has threads of its own, so that a refusal never waits for the encoder."""

    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self.limits, self.metrics = limits, metrics
        self._places = Places("the queue", limits.queue, limits.client_share)
        self.checkers, self.scorers = ThreadPoolExecutor(THREADS), ThreadPoolExecutor(THREADS)
        metrics.queued.set_function(self._places.__len__)

    async def admit(self, request: Request, response: Response) -> AsyncIterator["Ticket"]:
        """Holds a place from before the body is read until the answer is sent."""
        with self._places.taken_by(request), Ticket(self, request, response) as ticket:
            yield ticket


class Ticket(ExitStack):
    """One request: `read`, `check`, then `score`. Its work stops if the client leaves."""

    _departure: asyncio.Task[None]

    def __init__(self, queue: Queue, request: Request, response: Response) -> None:
        super().__init__()
        self._queue, self._request, self._response = queue, request, response
        self._seconds = 0.0

    async def read(self, form: type[AnyForm]) -> AnyForm:
        if self._request.scope["query_string"]:
            raise HTTPException(422, "options are fields of the form, not of the query")
        parts = await read_form(self._request, self._queue.limits)
        for _, part in parts.multi_items():
            if isinstance(part, UploadFile):
                self.callback(part.file.close)
        self._departure = asyncio.create_task(self._until_departure())
        self.callback(self._departure.cancel)
        return form.of(parts)

    async def check(self, *uploads: Upload) -> None:
        threads, cpu_seconds = self._queue.checkers, self._queue.limits.decoding_seconds
        for upload in uploads:
            await self._run(threads, partial(upload.measure, self._spend, cpu_seconds))
        self._response.headers[DIGEST_HEADER] = ", ".join(one.sha256 for one in uploads)

    async def score(self, work: Callable[[Callable[[float], None]], Result]) -> Result:
        """`work` is given the callback that a model's calls take as `heard`."""
        return await self._run(self._queue.scorers, partial(work, self._heard))

    async def _run(self, threads: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
        result = asyncio.wrap_future(submitted := threads.submit(work))
        either: list[asyncio.Future[Any]] = [result, self._departure]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if submitted.cancel():
            raise ClientDisconnect
        return await result

    async def _until_departure(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    def _stop_if_departed(self) -> None:
        if self._departure.done():
            raise ClientDisconnect

    def _spend(self, seconds: float) -> None:
        self._stop_if_departed()
        self._seconds += seconds
        if self._seconds > (limit := self._queue.limits.audio_seconds):
            raise HTTPException(413, f"the audio is longer than {limit / 60:g} minutes")

    def _heard(self, seconds: float) -> None:
        self._stop_if_departed()
        self._queue.metrics.audio.inc(seconds)
