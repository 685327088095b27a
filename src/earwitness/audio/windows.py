"""The one windowing function: from a stream of samples to the windows that a model scores."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from earwitness.audio.speech import FRAME_SAMPLES, NO_SAMPLES, Frame, SpeechFinder, shouted_frames
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.settings import Settings

SHORTEST_SAMPLES = SAMPLE_RATE * 6 // 10
PAUSE_SAMPLES = SAMPLE_RATE * 3 // 2
PEAK = 0.5
HEARD_AGAIN_SAMPLES = SAMPLE_RATE * 30


class Windowing(Settings):
    mode: Literal["speech", "sliding", "start", "centre", "whole"] = "speech"
    """`speech` scores speech only, each frame once; `whole` does that with all the audio. The
    others make windows of exactly `samples`, and tile a clip that is shorter."""
    samples: int = Field(64_000, ge=SHORTEST_SAMPLES * 2, le=60 * SAMPLE_RATE)
    hop: int = Field(32_300, ge=512)
    """Between the windows of `sliding`."""

    @property
    def tiles(self) -> bool:
        return self.mode not in ("speech", "whole")


@dataclass(frozen=True)
class Window:
    runs: NDArray[np.float64]
    """`[runs, 2]`: the start and end, in seconds, of each unbroken stretch in it."""
    samples: Waveform

    @property
    def start(self) -> float:
        return float(self.runs[0, 0])

    @property
    def end(self) -> float:
        return float(self.runs[-1, 1])


class Cutter(Protocol):
    """Use up what `feed` gives before feeding it again."""

    def feed(self, block: Waveform) -> Iterator[Window]: ...

    def finish(self) -> Iterator[Window]: ...


def cutter(windowing: Windowing) -> Cutter:
    match windowing.mode:
        case "speech":
            return _OfSpeech(windowing.samples)
        case "whole":
            return _OfAll(windowing.samples)
        case "sliding":
            return _Sliding(windowing.samples, windowing.hop)
        case "start" | "centre":
            return _Crop(windowing.samples, centred=windowing.mode == "centre")


def windows(blocks: Iterable[Waveform], windowing: Windowing) -> Iterator[Window]:
    cutting = cutter(windowing)
    for block in blocks:
        yield from cutting.feed(block)
    yield from cutting.finish()


class _Joiner:
    """Windows of `size`. One that ends the stream, or at a pause, has 0.5 to 1.5 times that."""

    def __init__(self, size: int) -> None:
        self._count, self._pending = size // FRAME_SAMPLES, list[Frame]()

    def feed(self, frames: Iterable[Frame]) -> Iterator[Window]:
        count, pending = self._count, self._pending
        for start, frame in frames:
            paused = len(pending) >= count // 2 and start - pending[-1][0] > PAUSE_SAMPLES
            # Before speech resumes, only a window that the stream's end would give too is certain.
            if paused and (len(frame) or len(pending) * FRAME_SAMPLES >= SHORTEST_SAMPLES):
                yield self._joined(len(pending))
            if len(frame):
                pending.append((start, frame))
            if len(pending) >= count + count // 2:
                yield self._joined(count)

    def finish(self, frames: Iterable[Frame]) -> Iterator[Window]:
        yield from self.feed(frames)
        if sum(len(frame) for _, frame in self._pending) >= SHORTEST_SAMPLES:
            yield self._joined(len(self._pending))

    def _joined(self, count: int) -> Window:
        frames = self._pending[:count]
        del self._pending[:count]
        starts, ends = np.transpose([(start, start + len(frame)) for start, frame in frames])
        breaks = starts[1:] > ends[:-1]
        runs = np.column_stack([starts[np.r_[True, breaks]], ends[np.r_[breaks, True]]])
        return Window(runs / SAMPLE_RATE, np.concatenate([frame for _, frame in frames]))


class _OfSpeech:
    """If no speech is found at all, the opening is searched again, for shouting."""

    def __init__(self, size: int) -> None:
        self._size, self._finder, self._joiner = size, SpeechFinder(), _Joiner(size)
        self._opening, self._room = [NO_SAMPLES], HEARD_AGAIN_SAMPLES

    def feed(self, block: Waveform) -> Iterator[Window]:
        if self._opening and self._room:
            self._opening.append(block[: self._room])
            self._room -= len(self._opening[-1])
        return map(self._levelled, self._joiner.feed(self._finder.feed(block)))

    def finish(self) -> Iterator[Window]:
        yield from map(self._levelled, self._joiner.finish(self._finder.finish()))
        if self._opening:
            shouted = shouted_frames(np.concatenate(self._opening))
            yield from map(self._levelled, _Joiner(self._size).finish(shouted))

    def _levelled(self, window: Window) -> Window:
        self._opening.clear()
        peak = max(float(np.abs(window.samples).max()), 1e-9)
        return Window(window.runs, window.samples * np.float32(PEAK / peak))


class _OfAll:
    def __init__(self, size: int) -> None:
        self._joiner, self._start, self._pending = _Joiner(size), 0, NO_SAMPLES

    def feed(self, block: Waveform) -> Iterator[Window]:
        self._pending = np.append(self._pending, block)
        return self._joiner.feed(self._frames(len(self._pending) // FRAME_SAMPLES * FRAME_SAMPLES))

    def finish(self) -> Iterator[Window]:
        return self._joiner.finish(self._frames(len(self._pending)))

    def _frames(self, size: int) -> list[Frame]:
        taken, start = self._pending[:size], self._start
        self._start, self._pending = start + size, self._pending[size:]
        return [(start + n, taken[n : n + FRAME_SAMPLES]) for n in range(0, size, FRAME_SAMPLES)]


def _tiled(start: int, samples: Waveform, size: int) -> Window:
    return Window(np.array([[start, start + len(samples)]]) / SAMPLE_RATE, np.resize(samples, size))


class _Sliding:
    """A window every `hop`, then one that ends with the stream if anything is left."""

    def __init__(self, size: int, hop: int) -> None:
        self._size, self._hop, self._kept = size, hop, NO_SAMPLES
        self._total = self._start = self._covered = 0

    def feed(self, block: Waveform) -> Iterator[Window]:
        size = self._size
        self._kept, self._total = np.append(self._kept[-size:], block), self._total + len(block)
        while (start := self._start) + size <= self._total:
            self._start, self._covered = start + self._hop, start + size
            yield _tiled(start, self._kept[start - self._total :][:size], size)

    def finish(self) -> Iterator[Window]:
        if self._total > self._covered:
            yield _tiled(max(0, self._total - self._size), self._kept[-self._size :], self._size)


class _Crop:
    """The centre is known only at the end, so what may yet be needed waits in a temporary file."""

    def __init__(self, size: int, *, centred: bool) -> None:
        self._size, self._centred, self._total = size, centred, 0
        self._spool = tempfile.SpooledTemporaryFile(1 << 24)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def feed(self, block: Waveform) -> Iterator[Window]:
        if self._centred or self._total < self._size:
            self._spool.write(block.tobytes())
        self._total += len(block)
        return iter(())

    def finish(self) -> Iterator[Window]:
        start = max(0, self._total - self._size) // 2 if self._centred else 0
        self._spool.seek(4 * start)
        if self._total:
            yield _tiled(start, np.frombuffer(self._spool.read(4 * self._size), "f4"), self._size)
