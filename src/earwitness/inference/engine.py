"""Streams recordings through encoder passes, and gathers what each network found."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import tee
from threading import Event
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.audio.windows import Windowing, windows
from earwitness.errors import AudioError
from earwitness.inference.inputs import Input, rereadable_input
from earwitness.inference.outline import MOST_BLOCKS, step_energies
from earwitness.models.readings import Readings
from earwitness.runtime.passes import Pass, WindowResult

Span: TypeAlias = tuple[float, float, int]
"""A window's start and end in seconds, and its track."""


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
    energies: list[np.ndarray] = field(default_factory=list)  # for an `Outline`
    readings: dict[str, Readings] = field(default_factory=dict)
    spans: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # [windows, Span]


def analyse(
    passes: list[Pass], inputs: Iterable[Input], heard: Callable[[float], None] | None = None
) -> Generator[Analysis, None, None]:
    """Each input's analysis, in order. `heard` is told of each second of audio as it is read."""
    if len(passes) > 1:
        inputs = map(rereadable_input, inputs)
    with ExitStack() as stack:
        streams = [
            stack.enter_context(closing(_run(one, items, heard if one is passes[0] else None)))
            for one, items in zip(passes, tee(inputs, len(passes)), strict=True)
        ]
        for first, *others in zip(*streams, strict=True):
            for other in others:
                first.readings |= other.readings
                first.spans |= other.spans
                first.error = first.error or other.error
            yield first


def read(
    analysis: Analysis,
    windowing: Windowing,
    heard: Callable[[float], None] | None = None,
    stop: Event | None = None,
) -> Iterator[tuple[Span, Waveform]]:
    """The input's windows. What decoding finds goes into `analysis`; `stop` cuts it short."""
    if analysis.error:
        return
    recording = analysis.input.recording()

    def stopped() -> bool:
        return bool(stop and stop.is_set())

    def watched(blocks: Iterable[Waveform]) -> Iterator[Waveform]:
        for block in blocks:
            if heard:
                heard(len(block) / SAMPLE_RATE)
            if len(analysis.energies) < MOST_BLOCKS:
                analysis.energies.append(step_energies(block))
            yield block
            if stopped():
                return

    try:
        for track in recording.tracks():
            for window in windows(watched(track.blocks), windowing):
                start, end = map(track.clock.shown, (window.start, window.end))
                yield (start, end, track.number), window.samples
            if stopped():
                break
    except AudioError as error:
        analysis.error = str(error)
    analysis.seconds, analysis.truncated = recording.seconds, recording.truncated
    analysis.damaged_packets, analysis.unheard = recording.damaged_packets, recording.unheard
    analysis.tracks, analysis.digest = recording.unpacker.tracks, recording.digest.hexdigest()


def gather(analysis: Analysis, results: Sequence[tuple[Span, WindowResult]]) -> Analysis:
    """`analysis`, given the results of its windows."""
    for name in results[0][1] if results and not analysis.error else ():
        outputs, quality = map(np.array, zip(*(r[name] for _, r in results), strict=True))
        if not (np.isfinite(outputs).all() and np.isfinite(quality).all()):
            analysis.error = f"{analysis.input.path}: the model's output is not finite"
        analysis.readings[name] = Readings(outputs, quality)
        analysis.spans[name] = np.array([span for span, _ in results])
    return analysis


def _run(
    one: Pass, inputs: Iterable[Input], heard: Callable[[float], None] | None
) -> Generator[Analysis, None, None]:
    reader = partial(read, windowing=one.windowing, heard=heard)
    with closing(one.batcher.map(reader, (Analysis(i, i.error) for i in inputs))) as done:
        for analysis, results in done:
            yield gather(analysis, results)
