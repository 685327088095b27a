"""The one decoder: whatever FFmpeg reads, streamed as blocks of 16 kHz mono."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any, TypeAlias, TypedDict, Unpack

import av
import numpy as np
import xxhash
from numpy.typing import ArrayLike

from earwitness.audio.arrays import ArrayDecoder, by_samples
from earwitness.audio.clock import Clock
from earwitness.audio.headerless import encoding_of
from earwitness.audio.mixing import MIX, Mixer, Parts
from earwitness.audio.resampling import Resampler
from earwitness.audio.unpacking import Timed, Unpacker
from earwitness.audio.waveform import SAMPLE_RATE, Waveform, check_format
from earwitness.errors import AudioError

COPIED_IN_MEMORY_BYTES = 1 << 22


@dataclass(frozen=True)
class ArchiveMember:
    """A recording stored inside an uncompressed archive."""

    path: Path
    offset: int
    size: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


@dataclass(frozen=True)
class NamedBytes:
    """What a stream held. Its name may tell its encoding."""

    name: str
    data: bytes


Encoded: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | ArchiveMember | NamedBytes
Source: TypeAlias = Encoded | tuple[ArrayLike, int]


class ReadOptions(TypedDict, total=False):
    track: int | None
    """From 1. Without it, every track is heard."""
    encoding: str | None
    rate: int | None
    """Both are of audio that has no header, and override what its suffix says."""
    start: float | None
    end: float | None
    """In seconds as a player shows them. Only what lies between is judged."""


@dataclass(frozen=True)
class Track:
    number: int
    parts: Iterator[Parts]
    clock: Clock

    @property
    def blocks(self) -> Iterator[Waveform]:
        return (parts[MIX] for parts in self.parts)


class Recording:
    """Iterate once for the blocks, one track after another; the attributes are final afterwards.

    `channel` counts from 1. Without it, the channels are mixed.
    """

    def __init__(
        self, source: Source, channel: int | None = None, **options: Unpack[ReadOptions]
    ) -> None:
        self.source, self.channel = source, channel
        encoding = encoding_of(name_of(source), options.get("encoding"), options.get("rate"))
        self.unpacker = Unpacker(options.get("track"), channel, encoding)
        self.samples = self.channels = self.rate_hz = 0
        self.seconds = 0.0
        """Where a player would show its longest track to end."""
        self.digest = xxhash.xxh3_128()
        """Of the samples of every channel."""
        self.alone: dict[int, int | None] = {}
        """For each track whose channels were taken apart, the one that its mix was left with."""
        self._reached = 0.0

    @property
    def truncated(self) -> bool:
        return self.unpacker.truncated

    @property
    def damaged_packets(self) -> int:
        return self.unpacker.damaged_packets

    @property
    def unheard(self) -> str | None:
        """What the source holds, but the blocks do not."""
        count = self.damaged_packets
        damage = [f"{count:,} damaged packet{'s' * (count > 1)}"] if count else []
        return "; ".join([*self.unpacker.unheard, *damage]) or None

    def __iter__(self) -> Iterator[Waveform]:
        for track in self.tracks():
            yield from track.blocks

    def tracks(self, *, apart: bool = False) -> Iterator[Track]:
        """Read each one's blocks before taking the next. Joined files may give a number again."""
        with self._failures_named():
            for number, frames in groupby(self._frames(), lambda timed: timed.track):
                yield Track(number, self._parts(number, frames, clock := Clock(), apart), clock)

    def count_channels(self) -> int:
        """Of the widest track, by its header."""
        with self._failures_named():
            for frames in self._files():
                first = next(frames, None)
                self.channels = max(self.channels, first.frame.layout.nb_channels if first else 0)
        return max(self.channels, self.unpacker.most_channels)

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            cause = "its audio is damaged" if isinstance(error, av.FFmpegError) else cause
            raise AudioError(f"{name_of(self.source)}: cannot be read as audio: {cause}") from None

    def _files(self) -> Iterator[Iterator[Timed]]:
        source = self.source
        if isinstance(source, tuple):
            yield self.unpacker.only_track(ArrayDecoder(source[1])(by_samples(source[0])))
            return
        with ExitStack() as stack:
            yield from self.unpacker.files(_as_file(source, stack))

    def _frames(self) -> Iterator[Timed]:
        """Timed from the start of the first of the joined files."""
        for frames in self._files():
            offset = self._reached
            for track, start, frame in frames:
                check_format(frame.sample_rate, frame.layout.nb_channels)
                yield Timed(track, offset + start, frame)

    def _parts(
        self, track: int, frames: Iterable[Timed], clock: Clock, apart: bool
    ) -> Iterator[Parts]:
        def gaps_and_format(timed: Timed) -> tuple[float, int, int, str, str]:
            frame, layout = timed.frame, timed.frame.layout
            gaps = clock.placed(timed.start, frame.samples / frame.sample_rate)
            self._reached = max(self._reached, clock.reached)
            return gaps, frame.sample_rate, layout.nb_channels, layout.name, frame.format.name

        mixers = cache(partial(Mixer, channel=self.channel, apart=apart))
        with self._failures_named():
            for (gaps, self.rate_hz, self.channels, *_), run in groupby(frames, gaps_and_format):
                mixer, silence = mixers(self.channels), ({MIX: b} for b in clock.silence(gaps))
                for parts in chain(silence, map(mixer, self._resampled(run))):
                    self.samples += len(parts[MIX])
                    clock.samples += len(parts[MIX])
                    self.seconds = max(self.seconds, clock.shown(clock.samples / SAMPLE_RATE))
                    yield parts
                self.alone[track] = mixer.alone or self.alone.get(track)

    def _resampled(self, run: Iterable[Timed]) -> Iterator[np.ndarray]:
        resampler = Resampler()
        for frame in chain((timed.frame for timed in run), [None]):
            for block, damaged in resampler(frame):
                self.unpacker.damaged_packets += damaged
                self.digest.update(block.data)
                yield block


def read_waveform(source: Source) -> Waveform:
    """A whole recording in memory, for short clips."""
    return np.concatenate([np.zeros(0, np.float32), *Recording(source)])


def rereadable(source: Source) -> Source:
    """A stream or a pipe can be read only once, so its bytes stand in for it."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return NamedBytes(name_of(source), path.read_bytes()) if path.is_fifo() else source
    read = None if isinstance(source, ArchiveMember) else getattr(source, "read", None)
    return NamedBytes(name_of(source), bytes(read())) if read else source


def copied(source: Source) -> Source:
    """One that stays as it is when the caller refills its array, or closes its file."""
    if isinstance(source, tuple):
        return np.array(source[0]), source[1]
    if isinstance(source, ArchiveMember) or not hasattr(source, "read"):
        return source
    return _Copy(source)


class _Copy(tempfile.SpooledTemporaryFile[bytes]):
    name = ""

    def __init__(self, file: Any) -> None:
        super().__init__(COPIED_IN_MEMORY_BYTES)
        self.name = name_of(file)
        shutil.copyfileobj(file, self)
        self.seek(0)

    def __del__(self) -> None:
        self.close()


def name_of(source: Source) -> str:
    """What to call a source in records and messages."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, ArchiveMember):
        return str(source.path)
    if isinstance(source, bytes | tuple):
        return "<bytes>" if isinstance(source, bytes) else "<array>"
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "<stream>"


def _as_file(source: Encoded, stack: ExitStack) -> IO[bytes]:
    if isinstance(source, str | os.PathLike):
        return stack.enter_context(Path(source).open("rb"))
    if isinstance(source, ArchiveMember | NamedBytes):
        source = source.read() if isinstance(source, ArchiveMember) else source.data
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise ValueError("give a path, bytes, a binary file or (array, sample_rate)")
    return source
