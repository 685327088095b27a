"""Finds speech in a stream, with Silero VAD 6.3 (MIT; its model and licence are beside this)."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earwitness.audio.waveform import Waveform
from earwitness.sessions import open_session

FRAME_SAMPLES = 512
CONTEXT_SAMPLES = 64
FRAMES_PER_CALL = 64
LEVEL_FRAMES = 128  # the detector hears each frame relative to the peak of the last four seconds
LEVEL = 0.5
SILENT_PEAK = 1e-6
INAUDIBLE_PEAK = 2.0**-15  # one step of 16-bit audio, or -90 dBFS
ONSET, RELEASE = 0.5, 0.35
SHORTEST_RUN_FRAMES = 6
LEAD_FRAMES, TAIL_FRAMES = 2, 2
SMALL_OFFSET, LARGE_OFFSET = 0.001, 0.02  # of full scale
SHORTEST_MEAN_SAMPLES = 8 * FRAME_SAMPLES
SLOWED = 0.75
SURE, SURE_FRAMES = 0.8, 15  # slowed, no cry, bark or sneeze that was tried is sure for as long
OUTPUTS = ["speech_probs", "hn", "cn"]
NO_SAMPLES = np.zeros(0, np.float32)


@cache
def _session() -> Any:
    return open_session(Path(__file__).with_name("silero_vad_16k_sequence.onnx"))


Frame: TypeAlias = tuple[int, Waveform]
"""The index of its first sample, and 32 ms of samples."""


class SpeechFinder:
    """`feed` gives the frames in or beside speech, and `finish` the last of them.

    In a pause come entries with no samples, which promise that no frame will start earlier.
    """

    def __init__(self) -> None:
        self._rater, self._held = _Rater(), deque[Frame]()
        self._run = self._tail = 0

    def feed(self, block: Waveform) -> Iterator[Frame]:
        return self._in_speech(self._rater.feed(block))

    def finish(self) -> Iterator[Frame]:
        return self._in_speech(self._rater.finish())

    def _in_speech(self, rated: Iterable[tuple[int, Waveform, float]]) -> Iterator[Frame]:
        held = self._held
        for start, frame, probability in rated:
            self._run = self._run + 1 if probability >= (RELEASE if self._run else ONSET) else 0
            if probability >= 0:
                held.append((start, frame))
            if self._run >= SHORTEST_RUN_FRAMES or self._tail:
                self._tail = TAIL_FRAMES if self._run else self._tail - 1
                yield from held
                held.clear()
            while len(held) > LEAD_FRAMES + self._run:
                held.popleft()
            if not self._run and not self._tail:
                yield held[0][0] if held else start, NO_SAMPLES


def speech_frames(blocks: Iterable[Waveform]) -> Iterator[Frame]:
    finder = SpeechFinder()
    for block in blocks:
        yield from finder.feed(block)
    yield from finder.finish()


def shouted_frames(waveform: Waveform) -> Iterator[Frame]:
    """Like `speech_frames`, for a voice so high that the detector knows it only when slowed."""
    if len(waveform) < SURE_FRAMES * FRAME_SAMPLES:
        return
    waveform, rater = _Centrer()(waveform), _Rater()
    slowed = np.fft.irfft(np.fft.rfft(waveform), round(len(waveform) / SLOWED)).astype(np.float32)
    found = chain(rater.feed(slowed), rater.finish())
    if not (rated := [(start * SLOWED, p) for start, _, p in found]):
        return
    starts = range(0, len(waveform) - FRAME_SAMPLES + 1, FRAME_SAMPLES)
    times, slowed_probabilities = np.transpose(rated)
    probabilities = np.interp(starts, times, slowed_probabilities, left=0)
    for _, frames in groupby(zip(starts, probabilities, strict=True), lambda f: f[1] >= RELEASE):
        run = dict(frames)
        sure = (
            len(list(alike))
            for is_sure, alike in groupby(p >= SURE for p in run.values())
            if is_sure
        )
        if max(sure, default=0) >= SURE_FRAMES:
            yield from ((start, waveform[start : start + FRAME_SAMPLES]) for start in run)


class _Rater:
    """Gives each frame with its probability of speech, or -1 where there is nothing to hear.

    The stream is cut alike however it arrives, from its first sound on.
    """

    def __init__(self) -> None:
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._context = np.zeros(CONTEXT_SAMPLES, np.float32)
        self._peaks = np.zeros(LEVEL_FRAMES - 1, np.float32)
        self._centred, self._pending = _Centrer(), NO_SAMPLES
        self._start, self._sounding = 0, False

    def feed(self, block: Waveform) -> Iterator[tuple[int, Waveform, float]]:
        if not self._sounding:
            sounds = np.flatnonzero(np.abs(block) >= SILENT_PEAK)
            self._sounding = bool(len(sounds))
            skipped = int(sounds[0]) if self._sounding else len(block)
            self._start, block = self._start + skipped, block[skipped:]
        self._pending = np.append(self._pending, block)
        while len(self._pending) >= FRAMES_PER_CALL * FRAME_SAMPLES:
            yield from self._rated(FRAMES_PER_CALL)

    def finish(self) -> Iterator[tuple[int, Waveform, float]]:
        if count := len(self._pending) // FRAME_SAMPLES:
            yield from self._rated(count)

    def _rated(self, count: int) -> Iterator[tuple[int, Waveform, float]]:
        size = count * FRAME_SAMPLES
        stretch, self._pending = self._centred(self._pending[:size]), self._pending[size:]
        starts = range(self._start, self._start + size, FRAME_SAMPLES)
        self._start += size
        heard = np.append(self._context, stretch)
        heard = sliding_window_view(heard, CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
        frames = stretch.reshape(-1, FRAME_SAMPLES)
        silent = np.ptp(frames, axis=1) < SILENT_PEAK
        peaks = np.append(self._peaks, np.abs(frames).max(1))
        levels = sliding_window_view(peaks, LEVEL_FRAMES).max(1).clip(SILENT_PEAK)
        levels = np.maximum(levels, peaks[-count:].max())
        silent |= levels < INAUDIBLE_PEAK
        inputs = {"input": heard * (LEVEL / levels)[:, None], "h": self._hidden, "c": self._cell}
        probabilities, self._hidden, self._cell = _session().run(OUTPUTS, inputs)
        self._context, self._peaks = stretch[-CONTEXT_SAMPLES:], peaks[1 - LEVEL_FRAMES :]
        return zip(starts, frames, np.where(silent, -1, probabilities.ravel()), strict=True)


class _Centrer:
    """Takes out an offset that is large, or large beside the sound so far. Small ones do no harm.

    Silence that was spliced in has no offset, and stays as it is.
    """

    def __init__(self) -> None:
        self._offset = self._peak = 0.0

    def __call__(self, stretch: Waveform) -> Waveform:
        zeros = stretch == 0
        sounding = ~(zeros & np.roll(zeros, 1) | zeros & np.roll(zeros, -1))
        if len(sound := stretch[sounding]) >= SHORTEST_MEAN_SAMPLES:
            mean, self._peak = float(sound.mean()), max(self._peak, float(np.ptp(sound)) / 2)
            harmless = max(min(self._peak / 4, LARGE_OFFSET), float(sound.std()) / 4, SMALL_OFFSET)
            self._offset = mean if abs(mean - self._offset) > harmless else self._offset
        return stretch - np.float32(self._offset) * sounding if self._offset else stretch
