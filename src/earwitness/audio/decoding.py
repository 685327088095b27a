"""The one decoder: whatever FFmpeg reads, streamed as blocks of 16 kHz mono."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import ArrayLike, NDArray

from earwitness.audio import mp3
from earwitness.audio.completeness import RIFF_HEADER_BYTES, is_cut_short, understates_length
from earwitness.audio.pipe import Pipe
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.errors import AudioError

BLOCK_SAMPLES = SAMPLE_RATE
LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 1000, 768_000
MOST_CHANNELS = 64
LARGEST_SAMPLE = 2.0**32
OPPOSED_CORRELATION = -0.5
# The input is an open file. With no protocol allowed, a playlist can open nothing else.
CLOSED = {"protocol_whitelist": "none"}
# PyAV 18 would refuse a file whose tags are not UTF-8. Later releases read it, and have no option.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# FFmpeg's names for the containers that it reads alike with and without seeking.
STREAMABLE = {"wav", "flac", "ogg", "mp3", "aac", "matroska,webm"}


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
class Chunks:
    """Samples that arrive in pieces, each `[samples]` or `[samples, channels]`."""

    arrays: Iterable[ArrayLike]
    rate: int


Encoded: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | ArchiveMember
Source: TypeAlias = Encoded | tuple[ArrayLike, int] | Chunks


class Recording:
    """Iterate once for the blocks; the attributes are final afterwards.

    `channel` counts from 1. Without it, the channels are mixed.
    """

    def __init__(self, source: Source, channel: int | None = None) -> None:
        self.source, self.channel = source, channel
        self.samples = 0
        self.channels = self.rate_hz = 0
        self.truncated = False
        self.damaged_packets = 0

    @property
    def seconds(self) -> float:
        return self.samples / SAMPLE_RATE

    def __iter__(self) -> Iterator[Waveform]:
        try:
            source = _one_chunk(*self.source) if isinstance(self.source, tuple) else self.source
            frames = _array_frames(source) if isinstance(source, Chunks) else self._decode(source)
            for block in self._mono(self._resample(frames)):
                self.samples += len(block)
                yield block
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise AudioError(f"{name_of(self.source)}: cannot be read as audio: {cause}") from None

    def _decode(self, source: Encoded) -> Iterator[av.AudioFrame]:
        with ExitStack() as stack:
            file, container = _open(source, stack)
            stream = container.streams.best("audio")
            if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
                raise ValueError("it has no audio track")
            stream.codec_context.thread_count = 1
            frames, seconds = self._frames(container.demux(stream)), 0.0
            if isinstance(file, Pipe) and container.format.name == "mp3":
                frames = mp3.without_padding(frames, file.head)
            for frame in frames:
                seconds += frame.samples / frame.sample_rate
                yield frame
            self.truncated |= is_cut_short(file, stream, seconds)

    def _frames(self, packets: Iterable[Any]) -> Iterator[av.AudioFrame]:
        decoded = failed_last = False
        try:
            for packet in packets:
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self.damaged_packets += 1
                    failed_last = True
                    continue
                for frame in frames:
                    decoded, failed_last = True, False
                    yield frame
        except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream appeared midway
            self.truncated = True
        if not decoded and (self.damaged_packets or self.truncated):
            raise ValueError("none of it decodes")
        self.damaged_packets -= failed_last  # a broken last packet is a cut, or a trailing tag

    def _resample(self, frames: Iterable[av.AudioFrame]) -> Iterator[NDArray[np.float32]]:
        """Blocks of `[samples, channels]`. Joined files may change their format midway."""
        for (rate, channels, *_), run in groupby(
            frames, lambda f: (f.sample_rate, f.layout.nb_channels, f.layout.name, f.format.name)
        ):
            _check_format(rate, channels)
            self.rate_hz, self.channels = rate, channels
            resampler = av.AudioResampler(
                "flt", rate=SAMPLE_RATE, frame_size=BLOCK_SAMPLES, threads=1
            )
            for frame in _then_flush(run):
                for block in resampler.resample(frame):
                    yield block.to_ndarray().reshape(-1, channels).astype(np.float32)

    def _mono(self, blocks: Iterable[NDArray[np.float32]]) -> Iterator[Waveform]:
        products: Any = None  # of each pair of channels, summed since the start
        for block in blocks:  # [samples, channels]
            if not (valid := np.abs(block) <= LARGEST_SAMPLE).all():
                self.damaged_packets += 1
                block = np.where(valid, block, np.float32(0))
            if self.channel is not None and not 1 <= self.channel <= self.channels:
                raise ValueError(f"it has no channel {self.channel}, only {self.channels}")
            if self.channel is not None or self.channels == 1:
                yield np.ascontiguousarray(block[:, (self.channel or 1) - 1])
                continue
            if products is None or len(products) != self.channels:
                products = np.zeros((self.channels, self.channels))
            products += block.T @ block
            # A channel in opposite phase to the loudest would cancel it, so it is inverted.
            energies = products.diagonal()
            opposed = products[energies.argmax()] < OPPOSED_CORRELATION * np.sqrt(
                energies * energies.max()
            )
            yield block @ (np.where(opposed, -1, 1) / self.channels).astype(np.float32)


def read_waveform(source: Source) -> Waveform:
    """A whole recording in memory, for short clips."""
    return np.concatenate([np.zeros(0, np.float32), *Recording(source)])


def rereadable(source: Source) -> Source:
    """A stream or a pipe can be read only once, so its bytes stand in for it."""
    if isinstance(source, str | os.PathLike):
        return Path(source).read_bytes() if Path(source).is_fifo() else source
    if isinstance(source, Chunks):
        return replace(source, arrays=list(source.arrays))
    read = None if isinstance(source, ArchiveMember) else getattr(source, "read", None)
    return bytes(read()) if read else source


def count_channels(source: Source) -> int:
    recording = Recording(source)
    next(iter(recording), None)
    return recording.channels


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


def _open(source: Encoded, stack: ExitStack) -> tuple[IO[bytes] | Pipe, InputContainer]:
    file: Any = source
    if isinstance(source, bytes | ArchiveMember):
        file = io.BytesIO(source.read() if isinstance(source, ArchiveMember) else source)
    elif isinstance(source, str | os.PathLike):
        file = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    elif not hasattr(source, "read"):
        raise ValueError("give a path, bytes, a binary file or (array, sample_rate)")
    if not file.seekable() or file.tell():
        pipe = Pipe(file, stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
        with suppress(av.FFmpegError):
            container = _container(pipe, pipe.peek(RIFF_HEADER_BYTES), stack)
            if container.format.name in STREAMABLE:
                pipe.check()
                pipe.stream()
                return pipe, container
        file = pipe.spool()  # MP4 and others may keep their index at the end
    if not file.seek(0, os.SEEK_END):
        raise ValueError("it is empty")
    file.seek(0)
    start = file.read(RIFF_HEADER_BYTES)
    file.seek(0)
    return file, _container(file, start, stack)


def _container(file: Any, start: bytes, stack: ExitStack) -> InputContainer:
    options = CLOSED | ({"ignore_length": "1"} if understates_length(start) else {})
    no_pictures = {"max_pixels": "1"}  # probing would decode them, whatever their size
    opened: InputContainer = av.open(
        file, "r", options=no_pictures, container_options=options, **LENIENT_TAGS
    )
    return stack.enter_context(opened)


def _one_chunk(array: ArrayLike, rate: int) -> Chunks:
    """The shorter axis is that of the channels."""
    samples = np.atleast_2d(np.asarray(array))
    across = samples.shape[0] < samples.shape[1] or not samples.shape[1]
    return Chunks([samples.T if across else samples], rate)


def _array_frames(chunks: Chunks) -> Iterator[av.AudioFrame]:
    for array in chunks.arrays:
        samples = np.asarray(array)
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
            raise ValueError(
                "expected numbers of shape [samples], or with one more axis for channels"
            )
        channels = samples.shape[1] if samples.ndim == 2 else 1
        _check_format(chunks.rate, channels)
        rate = int(chunks.rate)
        scale = 1 if samples.dtype.kind == "f" else 2 ** (8 * samples.itemsize - 1)
        for start in range(0, len(samples), rate):
            block = samples[start : start + rate].astype(np.float32, order="C") / np.float32(scale)
            block -= samples.dtype.kind == "u"
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{channels}C")
            frame.sample_rate = rate
            yield frame


def _check_format(rate: int, channels: int) -> None:
    if not LOWEST_RATE_HZ <= rate <= HIGHEST_RATE_HZ:
        raise ValueError(f"its rate, {rate} Hz, is outside {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ}")
    if channels > MOST_CHANNELS:
        raise ValueError(f"it has {channels} channels; the limit is {MOST_CHANNELS}")


def _then_flush(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame | None]:
    for frame in frames:
        frame.pts = None
        yield frame
    yield None
