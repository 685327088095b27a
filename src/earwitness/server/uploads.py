"""From a request's body to recordings that are known to decode, within the limits."""

import asyncio
import hashlib
import struct
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import PurePath
from typing import IO, Any, cast

import numpy as np
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from earwitness.audio.decoding import ReadOptions
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.errors import AudioError
from earwitness.inference.inputs import Channels, Input
from earwitness.server.limits import (
    DENSEST_SAMPLES_PER_SECOND,
    MOST_FILES,
    SLOWEST_BYTES_PER_SECOND,
    Limits,
)
from earwitness.tables.vocabulary import MEDIA_SUFFIXES

IN_MEMORY_BYTES = 1 << 18  # a larger file goes to one that has no name, and so outlasts nothing
MOST_FIELDS, LONGEST_FIELD_BYTES = 40, 1024
ENCODING = "multipart/form-data"


async def read_form(request: Request, limits: Limits) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith(ENCODING):
        raise HTTPException(415, f"send the recording as a file in {ENCODING}")
    _check_size(int(request.headers.get("content-length", 0)), limits)
    parser = MultiPartParser(
        request.headers,
        _limited_body(request, limits),
        max_files=MOST_FILES,
        max_fields=MOST_FIELDS,
        max_part_size=LONGEST_FIELD_BYTES,
    )
    parser.spool_max_size = IN_MEMORY_BYTES
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, f"the form cannot be read: {error.message}") from None
    except TimeoutError:
        raise HTTPException(408, "the upload stalled, or was too slow") from None
    except OSError as error:
        raise HTTPException(503, f"the upload cannot be held: {error.strerror}") from None


async def _limited_body(request: Request, limits: Limits) -> AsyncGenerator[bytes, None]:
    """Each byte buys a little more time, so a trickle runs out of it as silence does."""
    clock, chunks, size = asyncio.get_running_loop().time, request.stream(), 0
    allowance = limits.stall_seconds
    while True:
        start = clock()
        async with asyncio.timeout(allowance):
            chunk = await anext(chunks, None)
        if chunk is None:
            return
        _check_size(size := size + len(chunk), limits)
        earned = len(chunk) / SLOWEST_BYTES_PER_SECOND - (clock() - start)
        allowance = min(allowance + earned, limits.stall_seconds)
        yield chunk


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.upload_bytes:
        raise HTTPException(413, f"the upload is over {limits.upload_bytes / 1e6:g} MB")


class _Renamed:
    """FFmpeg takes hints from a file's name, so all it sees of a client's is a media suffix."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        suffix = PurePath(name).suffix.lower()
        self._file, self.name = file, "upload" + (suffix if suffix in MEDIA_SUFFIXES else "")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class Upload:
    """One recording of a request. `sha256` and `samples` are set by `measure`."""

    def __init__(
        self,
        part: UploadFile,
        channel: Channels = None,
        own_id: str | None = None,
        options: ReadOptions | None = None,
    ) -> None:
        self.name, self.channel = part.filename or "upload", channel
        self.id, self._options = own_id or self.name, options or {}
        self.sha256, self.samples = "", 0
        self._file = _Renamed(part.file, self.name)

    def rewound(self) -> Input:
        self._file.seek(0)
        channel = None if self.channel == "each" else self.channel
        file = cast(IO[bytes], self._file)
        return Input(file, self.name, self.id, channel, options=self._options)

    def measure(self, spend: Callable[[float], None], cpu_seconds: float) -> None:
        """Decode all of it, since headers lie. `spend` is told the seconds, and may raise."""
        recording = self.rewound().recording()
        deadline = time.thread_time() + cpu_seconds
        widest = 1
        try:
            for block in recording:
                density = recording.rate_hz * recording.channels / DENSEST_SAMPLES_PER_SECOND
                spend(len(block) / SAMPLE_RATE * max(1, density))
                widest = max(widest, recording.channels)
                if time.thread_time() > deadline:
                    raise HTTPException(413, f"{self.name}: it takes too long to decode")
        except AudioError as error:
            raise AudioError(self.name + str(error).removeprefix(self._file.name)) from None
        if self.channel == "each":  # then each is decoded and scored apart
            spend(recording.samples / SAMPLE_RATE * (widest - 1))
        self._file.seek(0)
        self.sha256 = hashlib.file_digest(cast(Any, self._file), "sha256").hexdigest()
        self.samples = recording.samples

    def as_wav(self) -> Iterator[bytes]:
        """What the model hears, as 16-bit PCM."""
        size = 2 * self.samples
        yield struct.pack("<4sI4s", b"RIFF", 36 + size, b"WAVE")
        yield struct.pack("<4sI2H2I2H", b"fmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
        yield struct.pack("<4sI", b"data", size)
        for block in self.rewound().recording():
            yield np.rint(block * 32768).clip(-32768, 32767).astype("<i2").tobytes()
