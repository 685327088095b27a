"""Audio that a program hands over piece by piece. No thread waits for the next piece."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import av
from numpy.typing import ArrayLike

from earwitness.audio.arrays import ArrayDecoder
from earwitness.audio.headerless import RawDecoder, encoding_of
from earwitness.audio.mixing import Mixer
from earwitness.audio.resampling import Resampler
from earwitness.audio.waveform import SAMPLE_RATE, Waveform, check_format
from earwitness.errors import AudioError, UsageError
from earwitness.inference.detection import Detection, WindowScore
from earwitness.inference.engine import Place, TrackCutter
from earwitness.inference.inputs import Input
from earwitness.inference.live import Event, Listener, OnEvent, Watch
from earwitness.inference.matching import Match
from earwitness.inference.verification import Verification

MONO_BLOCK_SAMPLES = 2048  # channels are mixed a second at a time, as in a file; one needs no wait


class Stream:
    """`feed` it audio, then `finish`; leaving a `with` block does that too. For one thread at a
    time."""

    def __init__(
        self,
        listener: Listener,
        sample_rate: int,
        channel: int | None = None,
        encoding: str | None = None,
        on_event: OnEvent | None = None,
        name: str = "<stream>",
    ) -> None:
        self._listener, self._rate = listener, sample_rate
        self._on_event: OnEvent = on_event or (lambda _: None)
        self._encoding = encoding_of("", encoding, sample_rate)
        self._watch = Watch(listener, Input(b"", name, name, channel))
        self._tracks: dict[int, _Inlet] = {}
        self._record: Detection | None = None
        self._open = True
        try:
            check_format(sample_rate, 1)
        except ValueError as error:
            raise AudioError(f"{name}: cannot be read as audio: {error}") from None

    def feed(self, chunk: ArrayLike | bytes, track: int = 1) -> list[WindowScore]:
        """The windows that `chunk` completes. It is `[samples]` or `[samples, channels]`, or bytes
        if the stream has an encoding. Each `track` is a sound of its own."""
        if not self._open:
            raise UsageError("this stream has ended, and takes no more audio")
        if track not in self._tracks:
            decoder = RawDecoder(self._encoding) if self._encoding else ArrayDecoder(self._rate)
            self._tracks[track] = _Inlet(decoder, self._listener, self._watch, track)
        return [event.window for event in self._guarded(lambda: self._tracks[track].feed(chunk))]

    def finish(self) -> Detection:
        """The record of all that was fed. It has the last windows too, which `feed` never gave."""
        analysis = self._watch.analysis
        if self._open:
            self._guarded(lambda: (one for own in self._tracks.values() for one in own.finish()))
            self._open = False
            self._record, late = self._watch.finish()
            self._tell(late)
        if analysis.error or not self._record:
            raise AudioError(analysis.error or f"{analysis.input.path}: the stream was broken off")
        return self._record

    def identified(self) -> tuple[Verification | None, tuple[Match, ...]]:
        """Finishes, and gives an event's `claim` and `matches` for the whole recording."""
        self.finish()
        return self._listener.identify(self._watch.hearing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not failure and self._open:
            self.finish()
        self._open = False

    def _guarded(self, cut: Callable[[], Iterable[tuple[Place, Waveform]]]) -> list[Event]:
        """Scores the windows that `cut` gives. Audio that cannot be read ends the stream."""
        watch = self._watch
        try:
            started = [(place, watch.start(place, samples)) for place, samples in cut()]
        except (av.FFmpegError, TypeError, ValueError) as error:
            self._open = False
            watch.analysis.error = f"{watch.analysis.input.path}: cannot be read as audio: {error}"
            raise AudioError(watch.analysis.error) from None
        return self._tell([event for one in started for event in watch.count(*one)])

    def _tell(self, events: list[Event]) -> list[Event]:
        for event in events:
            self._on_event(event)
        return events


class _Inlet:
    """One track, from what is fed to its windows."""

    def __init__(
        self,
        decode: Callable[[Any], Iterable[av.AudioFrame]],
        listener: Listener,
        watch: Watch,
        track: int,
    ) -> None:
        self._decode, self._apart, self._analysis = decode, listener.apart, watch.analysis
        self._cutter = TrackCutter((one.windowing for one in listener.passes), track)
        self._track, self._channels = track, 0
        self._analysis.tracks = max(self._analysis.tracks, track)

    def feed(self, chunk: Any) -> Iterator[tuple[Place, Waveform]]:
        for frame in self._decode(chunk):
            if (channels := frame.layout.nb_channels) != self._channels:
                yield from self._cut(None)
                self._resampler = Resampler(SAMPLE_RATE if channels > 1 else MONO_BLOCK_SAMPLES)
                self._mixer = Mixer(channels, self._analysis.input.channel, apart=self._apart)
                self._channels = channels
            yield from self._cut(frame)

    def finish(self) -> Iterator[tuple[Place, Waveform]]:
        yield from self._cut(None)
        yield from self._cutter.finish()

    def _cut(self, frame: av.AudioFrame | None) -> Iterator[tuple[Place, Waveform]]:
        analysis = self._analysis
        for block, damaged in self._resampler(frame) if self._channels else ():
            yield from self._cutter.feed(self._mixer(block))
            analysis.alone[self._track] = self._mixer.alone
            analysis.seconds = max(analysis.seconds, self._cutter.samples / SAMPLE_RATE)
            if damaged:
                analysis.damaged_packets += 1
                analysis.unheard = "samples that are no numbers"
