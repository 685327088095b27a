"""From a file's bytes to the frames of each track of each file that was joined into it."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, NamedTuple

import av
from av.container import InputContainer

from earwitness.audio import amr, mp3
from earwitness.audio.completeness import BARE, Coverage, ends, is_cut_short
from earwitness.audio.demuxing import demuxer, has_signature, open_whole
from earwitness.audio.headerless import RawDecoder, RawFormat
from earwitness.audio.headers import chunk_layout, read_header
from earwitness.audio.joins import Splitter
from earwitness.audio.mending import SCRAP_BYTES, Mended
from earwitness.audio.pipe import Pipe
from earwitness.audio.waveform import check_format

# FFmpeg's names for the containers that it reads alike with and without seeking.
STREAMABLE = {"flac", "ogg", "mp3", "aac", "matroska,webm"}
IN_MEMORY_BYTES = 1 << 23  # more than FFmpeg reads to tell a format
MOST_TRACKS = 64
MOST_EMPTY_FILES, EMPTY_SECONDS = 100, 0.01
SHORTEST_LOSS_SECONDS = 0.05
TAGS = (b"TAG", b"ID3", b"APETAGEX")


class Timed(NamedTuple):
    track: int
    start: float
    """Seconds into its file, or 0 if the container does not say."""
    frame: av.AudioFrame


@dataclass
class Unpacker:
    """`files` gives the frames. The other attributes are final once all have been read."""

    track: int | None = None
    channel: int | None = None
    encoding: RawFormat | None = None
    tracks: int = 0
    most_channels: int = 0
    truncated: bool = False
    damaged_packets: int = 0
    unheard: list[str] = field(default_factory=list)
    _empty_files: int = 0

    def files(self, file: IO[bytes]) -> Iterator[Iterator[Timed]]:
        """The first file must be readable; a later one that is not goes into `unheard`."""
        if file.seekable() and not file.tell():
            start = file.read(mp3.FRAMES_BYTES)
            if start and not chunk_layout(start) and not self._is_raw(start):
                with open_whole(file) as container:
                    if _is_one_file(file):
                        yield self._tracks(file, container)
                        return
            file.seek(0)
        splitter = Splitter(file)
        if not splitter.peek(1):
            raise ValueError("it is empty")
        yield self._next_file(splitter)
        while splitter.next_file():
            if self._empty_files > MOST_EMPTY_FILES:
                self.unheard.append(f"all from byte {splitter.offset:,} on, after many empty files")
                return
            yield self._later_file(splitter)

    def only_track(self, frames: Iterable[av.AudioFrame]) -> Iterator[Timed]:
        """For audio that has no container."""
        self._choose([0])
        return (Timed(1, 0, frame) for frame in frames)

    def _is_raw(self, start: bytes) -> bool:
        return (
            bool(self.encoding) and not has_signature(start) and not mp3.starts_with_frames(start)
        )

    def _later_file(self, splitter: Splitter) -> Iterator[Timed]:
        start, tag_bytes, seconds = splitter.offset, mp3.id3_bytes(splitter.peek(10)), 0.0
        try:
            for timed in self._next_file(splitter):
                seconds += timed.frame.samples / timed.frame.sample_rate
                yield timed
        except (av.FFmpegError, ValueError):
            splitter.skip()
            if splitter.offset - start - tag_bytes >= SCRAP_BYTES:
                self.unheard.append(f"a joined file at byte {start:,}, which cannot be read")
        self._empty_files += seconds < EMPTY_SECONDS

    def _next_file(self, splitter: Splitter) -> Iterator[Timed]:
        if self.encoding and self._is_raw(splitter.peek(mp3.FRAMES_BYTES)):
            check_format(self.encoding.rate or 0, 1)
            frames = map(RawDecoder(self.encoding), splitter.pieces())
            yield from self.only_track(chain.from_iterable(frames))
        else:
            header = read_header(splitter.peek)
            mended = Mended(splitter, header) if header else None
            with ExitStack() as stack:
                yield from self._tracks(*self._piped(mended or splitter.pieces(), stack), mended)

    def _piped(
        self, pieces: Iterable[bytes], stack: ExitStack
    ) -> tuple[IO[bytes] | Pipe, InputContainer]:
        head = stack.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES))  # noqa: SIM115
        pipe = Pipe(pieces, head)
        with suppress(av.FFmpegError):
            container = stack.enter_context(demuxer(pipe))
            streams = isinstance(pieces, Mended) or container.format.name in STREAMABLE
            if streams and (self.track or len(container.streams.audio) == 1):
                pipe.check()
                pipe.stream()
                return pipe, container
        file = pipe.spool()  # MP4 and others may keep their index at the end
        return file, stack.enter_context(open_whole(file))

    def _choose(self, channels: list[int]) -> list[int]:
        """The numbers of the tracks to hear, given how many channels each has."""
        self.tracks = max(self.tracks, count := len(channels))
        if not count:
            raise ValueError("it has no audio track")
        if self.track is not None and not 1 <= self.track <= count:
            raise ValueError(f"it has no track {self.track}, only {count}")
        numbers = [self.track] if self.track else range(1, min(count, MOST_TRACKS) + 1)
        if count > MOST_TRACKS and not self.track:
            self.unheard.append(f"the tracks after the first {MOST_TRACKS}")
        self.most_channels = max(self.most_channels, *(channels[n - 1] for n in numbers))
        fitting = [n for n in numbers if not 0 < channels[n - 1] < (self.channel or 1)]
        return fitting or list(numbers)

    def _tracks(
        self, file: IO[bytes] | Pipe, container: InputContainer, mended: Mended | None = None
    ) -> Iterator[Timed]:
        """Each in a pass of its own, so that no track waits in memory."""
        decoders = [stream.codec_context for stream in container.streams.audio]
        numbers = self._choose([decoder.channels if decoder else 0 for decoder in decoders])
        carries_frames = container.format.name in ("aac", "mpegts") or any(
            not decoder or decoder.name.startswith("mp3") for decoder in decoders
        )
        failures = []
        for number in numbers:
            with ExitStack() as stack:
                if number != numbers[0]:
                    assert not isinstance(file, Pipe)
                    container = stack.enter_context(open_whole(file))
                try:
                    yield from self._track(file, container, number, mended)
                except _UndecodableError as failure:
                    failures.append(failure)
                    self.unheard.append(f"track {number}, as {failure}")
        if len(failures) == len(numbers):
            raise failures[0]
        if not carries_frames and mp3.ends_with_frames(ends(file)[1]):
            self.unheard.append("MP3 or AAC audio that follows the file's own")

    def _track(
        self, file: IO[bytes] | Pipe, container: InputContainer, number: int, mended: Mended | None
    ) -> Iterator[Timed]:
        stream = container.streams.audio[number - 1]
        if stream.codec_context is None:
            raise _UndecodableError("its codec is not supported")
        stream.codec_context.thread_count = 1
        form, origin = container.format.name, (container.start_time or 0) / av.time_base
        coverage, was_truncated, self.truncated = Coverage(), self.truncated, False
        frames = self._frames(coverage.packets(stream), stream)
        if isinstance(file, Pipe) and form == "mp3":
            frames = mp3.without_padding(frames, file.head)
        end, seconds, has_gaps = 0.0, 0.0, False
        for frame in frames:
            start = 0 if mended or form in BARE or frame.time is None else frame.time
            has_gaps |= bool(seconds) and start - end > SHORTEST_LOSS_SECONDS
            seconds += (length := frame.samples / frame.sample_rate)
            end = max(end, start) + length
            yield Timed(number, start and start - origin, frame)
        *_, size = ends(file)
        end = max(end, coverage.end_seconds)
        self.truncated |= mended.cut_short if mended else is_cut_short(file, stream, end)
        if self.truncated and coverage.stopped_early(size, seconds):
            self.unheard.append(f"what follows damage at {end - origin:.1f} s")
        self.damaged_packets += has_gaps and coverage.explains_gaps(form)
        self.truncated |= was_truncated

    def _frames(self, packets: Iterable[Any], stream: av.AudioStream) -> Iterator[av.AudioFrame]:
        decoded = failed_last = broken = False
        damaged, is_amr = 0, stream.codec_context.codec.canonical_name in amr.SPEECH_BYTES
        try:
            for packet in packets:
                try:
                    frames = amr.decode(packet) if is_amr else packet.decode()
                except av.FFmpegError:
                    if not bytes(packet).startswith(TAGS):
                        damaged, failed_last = damaged + 1, True
                    continue
                for frame in frames:
                    decoded, failed_last = True, False
                    yield frame
        except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream appeared midway
            self.truncated = broken = True
        if not decoded and (damaged or broken):
            raise _UndecodableError("none of it decodes")
        self.damaged_packets += damaged - failed_last  # a broken last packet is a cut


class _UndecodableError(ValueError):
    """Of one track."""


def _is_one_file(file: IO[bytes]) -> bool:
    place = file.tell()
    file.seek(0)
    joined = Splitter(file).next_file()
    file.seek(place)
    return not joined
