"""The one windowing function: from a stream of samples to the windows that a model scores."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from earwitness.audio.speech import FRAME_SAMPLES, shouted_frames, speech_frames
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
    start: float
    end: float
    """Seconds into the recording. Pauses between them may have been left out."""
    samples: Waveform


def windows(blocks: Iterable[Waveform], windowing: Windowing) -> Iterator[Window]:
    match windowing.mode:
        case "speech":
            return map(_levelled, _of_speech(blocks, windowing.samples))
        case "whole":
            return _once(_frames(blocks), windowing.samples)
        case "sliding":
            return _sliding(blocks, windowing.samples, windowing.hop)
        case "start" | "centre":
            return _crop(blocks, windowing.samples, centred=windowing.mode == "centre")


def _of_speech(blocks: Iterable[Waveform], size: int) -> Iterator[Window]:
    """If no speech is found at all, the opening is searched again, for shouting."""
    opening, room = [np.zeros(0, np.float32)], HEARD_AGAIN_SAMPLES

    def kept(block: Waveform) -> Waveform:
        nonlocal room
        if opening and room:
            opening.append(block[:room])
            room -= len(opening[-1])
        return block

    for window in _once(speech_frames(map(kept, blocks)), size):
        opening.clear()
        yield window
    if opening:
        yield from _once(shouted_frames(np.concatenate(opening)), size)


def _levelled(window: Window) -> Window:
    peak = max(float(np.abs(window.samples).max()), 1e-9)
    return Window(window.start, window.end, window.samples * np.float32(PEAK / peak))


def _frames(blocks: Iterable[Waveform]) -> Iterator[tuple[int, Waveform]]:
    start, pending = 0, np.zeros(0, np.float32)
    for block in blocks:
        pending = np.append(pending, block)
        while len(pending) >= FRAME_SAMPLES:
            yield start, pending[:FRAME_SAMPLES]
            start, pending = start + FRAME_SAMPLES, pending[FRAME_SAMPLES:]
    if len(pending):
        yield start, pending


def _once(frames: Iterable[tuple[int, Waveform]], size: int) -> Iterator[Window]:
    """Windows of `size`. One that ends the stream, or at a pause, has 0.5 to 1.5 times that."""
    count = size // FRAME_SAMPLES
    pending: list[tuple[int, Waveform]] = []
    for start, frame in frames:
        paused = len(pending) >= count // 2 and start - pending[-1][0] > PAUSE_SAMPLES
        # Before speech resumes, only a window that the stream's end would give too is certain.
        if paused and (len(frame) or len(pending) * FRAME_SAMPLES >= SHORTEST_SAMPLES):
            yield _joined(pending)
            pending = []
        if not len(frame):
            continue
        pending.append((start, frame))
        if len(pending) >= count + count // 2:
            yield _joined(pending[:count])
            del pending[:count]
    if sum(len(frame) for _, frame in pending) >= SHORTEST_SAMPLES:
        yield _joined(pending)


def _joined(frames: list[tuple[int, Waveform]]) -> Window:
    end = frames[-1][0] + len(frames[-1][1])
    samples = np.concatenate([frame for _, frame in frames])
    return Window(frames[0][0] / SAMPLE_RATE, end / SAMPLE_RATE, samples)


def _tiled(start: int, samples: Waveform, size: int) -> Window:
    return Window(
        start / SAMPLE_RATE, (start + len(samples)) / SAMPLE_RATE, np.resize(samples, size)
    )


def _sliding(blocks: Iterable[Waveform], size: int, hop: int) -> Iterator[Window]:
    """A window every `hop`, then one that ends with the stream if anything is left."""
    kept, total, start, covered = np.zeros(0, np.float32), 0, 0, 0
    for block in blocks:
        kept, total = np.append(kept[-size:], block), total + len(block)
        while start + size <= total:
            yield _tiled(start, kept[start - total :][:size], size)
            start, covered = start + hop, start + size
    if total > covered:
        yield _tiled(max(0, total - size), kept[-size:], size)


def _crop(blocks: Iterable[Waveform], size: int, *, centred: bool) -> Iterator[Window]:
    """The centre is known only at the end, so what may yet be needed waits in a temporary file."""
    total = 0
    with tempfile.SpooledTemporaryFile(1 << 24) as spool:
        for block in blocks:
            if centred or total < size:
                spool.write(block.tobytes())
            total += len(block)
        start = max(0, total - size) // 2 if centred else 0
        spool.seek(4 * start)
        if total:
            yield _tiled(start, np.frombuffer(spool.read(4 * size), np.float32), size)
