"""Streams recordings through encoder passes, and gathers what each network found."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import tee
from threading import Event
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from earwitness.audio.mixing import MIX, Parts
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.audio.windows import Cutter, Window, Windowing, cutter
from earwitness.errors import AudioError
from earwitness.inference.inputs import Input, rereadable_input
from earwitness.inference.outline import MOST_BLOCKS, step_energies
from earwitness.models.readings import Reading
from earwitness.runtime.passes import Pass, WindowResult

Heard: TypeAlias = Callable[[float], None] | None
"""Is told of the seconds of audio as they are read."""


class Place(NamedTuple):
    """Where a window is from."""

    track: int
    channel: int
    """`MIX`, unless it was heard apart."""
    runs: NDArray[np.float64]
    """As a `Window` has them, in the times that a player shows."""
    windowing: Windowing


@dataclass
class Analysis:
    """All that the networks found in one recording. One that got no window has no entry."""

    input: Input
    error: str | None = None
    seconds: float = 0
    truncated: bool = False
    damaged_packets: int = 0
    tracks: int = 0
    unheard: str | None = None
    digest: str = ""
    alone: dict[int, int | None] = field(default_factory=dict)  # as a `Recording` has it
    energies: list[np.ndarray] = field(default_factory=list)  # for an `Outline`
    windows: dict[str, list[tuple[Place, Reading]]] = field(default_factory=dict)

    def add(self, place: Place, result: WindowResult) -> None:
        for name, reading in result.items():
            if not all(np.isfinite(part).all() for part in reading if part is not None):
                self.error = f"{self.input.path}: the model's output is not finite"
            self.windows.setdefault(name, []).append((place, reading))


class TrackCutter:
    """Cuts each of a track's parts into windows, in each way that is wanted."""

    def __init__(
        self,
        windowings: Iterable[Windowing],
        track: int,
        start: float | None = None,
        end: float | None = None,
        shown: Callable[[float], float] = float,
    ) -> None:
        self._windowings, self._track, self._shown = list(dict.fromkeys(windowings)), track, shown
        self._bounds = np.array([start or 0, math.inf if end is None else end])
        self._cutters: dict[tuple[int, Windowing], tuple[float, Cutter]] = {}
        self.samples = 0

    def feed(self, parts: Parts) -> Iterator[tuple[Place, Waveform]]:
        size, now = len(parts[MIX]), self.samples / SAMPLE_RATE
        first, last = ((self._bounds - self._shown(now)) * SAMPLE_RATE).clip(0, size).astype(int)
        self.samples += size
        if first == last:
            return
        for key in ((channel, one) for channel in parts for one in self._windowings):
            if key not in self._cutters:
                self._cutters[key] = now + first / SAMPLE_RATE, cutter(key[1])
        for key, (_, cutting) in self._cutters.items():
            block = parts[key[0]] if key[0] in parts else np.zeros(size, np.float32)
            yield from map(partial(self._placed, key), cutting.feed(block[first:last]))

    def finish(self) -> Iterator[tuple[Place, Waveform]]:
        for key, (_, cutting) in self._cutters.items():
            yield from map(partial(self._placed, key), cutting.finish())

    def _placed(self, key: tuple[int, Windowing], window: Window) -> tuple[Place, Waveform]:
        times = list(map(self._shown, (window.runs + self._cutters[key][0]).flat))
        return Place(self._track, key[0], np.reshape(times, (-1, 2)), key[1]), window.samples


def analyse(
    passes: Sequence[Pass], inputs: Iterable[Input], heard: Heard = None, *, apart: bool = False
) -> Generator[Analysis, None, None]:
    """Each input's analysis, in order. With `apart`, channels of different people are not mixed."""
    if len(passes) > 1:
        inputs = map(rereadable_input, inputs)
    with ExitStack() as stack:
        streams = [
            stack.enter_context(closing(_run(one, items, None if number else heard, apart)))
            for number, (one, items) in enumerate(
                zip(passes, tee(inputs, len(passes)), strict=True)
            )
        ]
        for first, *others in zip(*streams, strict=True):
            for other in others:
                first.windows |= other.windows
                first.error = first.error or other.error
            yield first


def read(
    analysis: Analysis,
    windowings: Sequence[Windowing],
    heard: Heard = None,
    stop: Event | None = None,
    *,
    apart: bool = False,
) -> Iterator[tuple[Place, Waveform]]:
    """The input's windows. What decoding finds goes into `analysis`; `stop` cuts it short."""
    if analysis.error:
        return
    recording, options = analysis.input.recording(), analysis.input.options
    start, end, stop = options.get("start"), options.get("end"), stop or Event()
    analysis.alone = recording.alone
    try:
        for track in recording.tracks(apart=apart):
            cutting = TrackCutter(windowings, track.number, start, end, track.clock.shown)
            for parts in track.parts:
                if heard:
                    heard(len(parts[MIX]) / SAMPLE_RATE)
                if len(analysis.energies) < MOST_BLOCKS:
                    analysis.energies.append(step_energies(np.sum(list(parts.values()), 0)))
                yield from cutting.feed(parts)
                if stop.is_set():
                    break
            yield from cutting.finish()
            if stop.is_set():
                break
        else:
            if start and start >= recording.seconds:
                ends = f"ends at {recording.seconds:.1f} s, before the start, {start:g} s"
                raise AudioError(f"{analysis.input.path}: it {ends}")
    except AudioError as error:
        analysis.error = str(error)
    analysis.seconds, analysis.truncated = recording.seconds, recording.truncated
    analysis.damaged_packets, analysis.unheard = recording.damaged_packets, recording.unheard
    analysis.tracks, analysis.digest = recording.unpacker.tracks, recording.digest.hexdigest()


def _run(
    one: Pass, inputs: Iterable[Input], heard: Heard, apart: bool
) -> Generator[Analysis, None, None]:
    reader = partial(read, windowings=[one.windowing], heard=heard, apart=apart)
    with closing(one.batcher.map(reader, (Analysis(i, i.error) for i in inputs))) as done:
        for analysis, results in done:
            for place, result in results:
                analysis.add(place, result)
            yield analysis
