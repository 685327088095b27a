"""`/v1/stream`: a live call over a WebSocket. A call is a task, and all share a few threads."""

import asyncio
import json
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, TypeVar

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import Field, ValidationError

from earwitness.audio.headerless import ENCODINGS, encoding_of
from earwitness.audio.waveform import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from earwitness.errors import EarwitnessError, UsageError
from earwitness.inference.live import Event
from earwitness.inference.stream import Stream
from earwitness.server import twilio
from earwitness.server.calls import Calls, CallState
from earwitness.server.limits import FASTEST_STREAM, STREAM_BURST_SECONDS, Limits
from earwitness.server.monitoring import Metrics
from earwitness.server.places import Places
from earwitness.server.queue import THREADS
from earwitness.server.served_names import ServedNames
from earwitness.settings import Settings

Result = TypeVar("Result")
PROTOCOL = "earwitness"
PIECE_SECONDS = 0.2, 1  # audio is handed to a thread in pieces of this range
LEAST_MESSAGE_SECONDS = 0.005  # what any message counts for, against the rate
NORMAL, BREACH = 1000, 1008  # codes of closing


class StreamOptions(Settings):
    encoding: Literal["mulaw", "alaw", "s16le", "pcm", "pcm16", "f32le"] = "mulaw"
    rate: int | None = Field(None, ge=LOWEST_RATE_HZ, le=HIGHEST_RATE_HZ)
    id: str = Field(default_factory=lambda: secrets.token_hex(8), min_length=1, max_length=200)
    claimed: str | None = None
    ignore: str | None = None
    search: bool = False

    @property
    def codec(self) -> str:
        return "s16le" if self.encoding.startswith("pcm") else self.encoding

    @property
    def rate_hz(self) -> int:
        raw = encoding_of("", self.codec, self.rate)
        assert raw and raw.rate
        return raw.rate


@dataclass
class Switchboard:
    """What all the calls of a server share."""

    names: ServedNames
    limits: Limits
    metrics: Metrics
    calls: Calls = field(default_factory=Calls)
    threads: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, THREADS))

    async def run(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self.threads.submit(work))


class LiveCall:
    def __init__(self, socket: WebSocket, options: StreamOptions, shared: Switchboard) -> None:
        self._socket, self._options, self._shared = socket, options, shared
        self._replies, self._clock = True, asyncio.get_running_loop().time
        self._open: tuple[Stream, CallState] | None = None
        self._events: list[Event] = []
        self._waiting: dict[int, bytearray] = defaultdict(bytearray)
        self._received: Counter[int] = Counter()  # bytes of each track
        self._last_speech, self._free_at = 0.0, self._clock()

    async def serve(self) -> None:
        fault, whole = None, False
        try:
            whole = await self._listen()
        except EarwitnessError as error:
            fault = str(error)
            await self._send({"event": "error", "error": fault})
        try:
            if self._open or whole:
                await self._conclude(whole=whole)
        except EarwitnessError as error:
            await self._send({"event": "error", "error": (fault := str(error))})
        finally:
            if self._open:
                self._open[1].error = fault
                self._shared.calls.end(self._open[1])
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
            async with asyncio.timeout(self._shared.limits.stall_seconds):
                await self._socket.close(BREACH if fault else NORMAL)

    async def _listen(self) -> bool:
        """Whether the sender said that the call was over."""
        patience = self._shared.limits.stall_seconds
        deadline = self._clock() + patience
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await self._socket.receive()
            except TimeoutError:
                raise UsageError(f"no audio came for {patience:g} s") from None
            if message["type"] == "websocket.disconnect":
                self._replies = False
                return False
            before = self._received.total()
            if (data := message.get("bytes")) is not None:
                await self._take(1, data)
            elif await self._read(message["text"]):
                return True
            await self._pace(LEAST_MESSAGE_SECONDS)
            if self._received.total() > before:
                deadline = self._clock() + patience

    async def _read(self, text: str) -> bool:
        try:
            message = twilio.Message.model_validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise UsageError(f"a text message cannot be read: {where} {fault['msg']}") from None
        if message.start:
            if self._open:
                raise UsageError("a stream starts once, before its audio")
            given = message.start.parameters.items()
            own = {key: value for key, value in given if key in ("claimed", "ignore", "search")}
            asked = self._options.model_dump(exclude={"encoding", "rate"})
            self._options = StreamOptions.parse(asked | own | {"id": message.start.call}, "start")
            self._replies = False
            await self._begin()
        elif media := message.media:
            track = twilio.TRACKS[media.track]
            missing = media.missing_bytes(self._received[track])
            self._require_length(self._received[track] + missing)
            await self._take(track, twilio.SILENCE * missing + media.payload)
        elif message.event not in ("end", "stop", "connected", "mark", "dtmf"):
            raise UsageError(f"no event is called {message.event[:40]!r}")
        return message.event in ("end", "stop")

    async def _begin(self) -> tuple[Stream, CallState]:
        if not self._open:
            call = self._shared.calls.begin(self._options.id)
            try:
                self._open = await self._shared.run(self._new_stream), call
            except EarwitnessError as error:
                call.verdict, call.error = "error", str(error)
                self._shared.calls.end(call)
                raise
        return self._open

    def _new_stream(self) -> Stream:
        options, names = self._options, self._shared.names
        listener = names.model.listener(
            ignore=names.voices(options.ignore.split(",") if options.ignore else ()),
            claimed=names.gallery.person(options.claimed) if options.claimed else (),
            gallery=names.gallery if options.search else None,
        )
        return Stream(
            listener, options.rate_hz, None, options.codec, self._events.append, options.id
        )

    @cached_property
    def _bytes_a_second(self) -> int:
        return self._options.rate_hz * ENCODINGS[self._options.codec].unit_bytes

    def _require_length(self, size: int) -> None:
        if size > (most := self._shared.limits.stream_seconds) * self._bytes_a_second:
            raise UsageError(f"the call is longer than {most / 60:g} minutes")

    async def _take(self, track: int, data: bytes) -> None:
        await self._begin()
        self._require_length(self._received[track] + len(data))
        self._received[track] += len(data)
        self._waiting[track] += data
        while len(self._waiting[track]) >= PIECE_SECONDS[0] * self._bytes_a_second:
            await self._feed(track)
        silent = max(self._received.values()) / self._bytes_a_second - self._last_speech
        if silent > (most := self._shared.limits.silence_seconds):
            raise UsageError(f"nobody has spoken for {most / 60:g} minutes")

    async def _feed(self, track: int) -> None:
        (stream, call), waiting = await self._begin(), self._waiting[track]
        piece = bytes(waiting[: int(PIECE_SECONDS[1] * self._bytes_a_second)])
        del waiting[: len(piece)]
        await self._shared.run(partial(stream.feed, piece, track))
        call.seconds = max(
            call.seconds, (self._received[track] - len(waiting)) / self._bytes_a_second
        )
        self._shared.metrics.audio.inc(seconds := len(piece) / self._bytes_a_second)
        await self._tell(call)
        await self._pace(seconds)

    async def _pace(self, seconds: float) -> None:
        """Not reading slows the sender, and loses nothing."""
        self._free_at = max(self._free_at, now := self._clock()) + seconds / FASTEST_STREAM
        await asyncio.sleep(max(0, self._free_at - now - STREAM_BURST_SECONDS / FASTEST_STREAM))

    async def _conclude(self, *, whole: bool) -> None:
        stream, call = await self._begin()
        for track, waiting in self._waiting.items():
            while waiting:
                await self._feed(track)
        record = replace(await self._shared.run(stream.finish), truncated=not whole)
        identified = await self._shared.run(stream.identified)
        await self._tell(call)
        call.update(record)
        call.claim, call.matches = identified
        self._shared.metrics.verdicts.labels("stream", record.verdict).inc()
        await self._send(record)

    async def _tell(self, call: CallState) -> None:
        while self._events:
            call.update(event := self._events.pop(0))
            self._last_speech = max(self._last_speech, event.end)
            await self._send(event)

    async def _send(self, message: object) -> None:
        """A client that has left, or does not read, is sent no more."""
        try:
            if self._replies:
                async with asyncio.timeout(self._shared.limits.stall_seconds):
                    await self._socket.send_text(json.dumps(message, default=vars))
        except (WebSocketDisconnect, RuntimeError, TimeoutError):
            self._replies = False


def stream_routes(
    names: ServedNames, limits: Limits, metrics: Metrics
) -> tuple[APIRouter, APIRouter]:
    """The WebSocket's, and those over HTTP."""
    sockets, router, shared = APIRouter(), APIRouter(), Switchboard(names, limits, metrics)
    places = Places("the room for live calls", limits.streams, limits.client_share)
    metrics.calls.set_function(places.__len__)

    @sockets.websocket("/v1/stream")
    async def stream(socket: WebSocket) -> None:
        options = StreamOptions.parse(dict(socket.query_params), "the query")
        encoding_of("", options.codec, options.rate)  # refuses one that lacks its rate
        with places.taken_by(socket):
            await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
            await LiveCall(socket, options, shared).serve()

    @router.get("/v1/calls", response_description="The newest first.")
    async def calls(id: str | None = None) -> list[CallState]:
        """Give the state of the calls that the WebSocket `/v1/stream` has, or had in the last hour.

        `?id=` keeps those with that id.
        """
        return [call for call in shared.calls.listed() if id in (None, call.id)]

    return sockets, router
