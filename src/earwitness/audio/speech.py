"""Finds speech in a stream, with Silero VAD 6.3 (MIT; its model and licence are beside this)."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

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
NO_SAMPLES = np.zeros(0, np.float32)


@cache
def _session() -> Any:
    return open_session(Path(__file__).with_name("silero_vad_16k_sequence.onnx"))


def speech_frames(blocks: Iterable[Waveform]) -> Iterator[tuple[int, Waveform]]:
    """The first sample's index and the samples of each 32 ms frame in or beside speech.

    In a pause come entries with no samples, which promise that no frame will start earlier.
    """
    held: deque[tuple[int, Waveform]] = deque()
    run = tail = 0
    for start, frame, probability in _rated_frames(blocks):
        run = run + 1 if probability >= (RELEASE if run else ONSET) else 0
        if probability >= 0:
            held.append((start, frame))
        if run >= SHORTEST_RUN_FRAMES or tail:
            tail = TAIL_FRAMES if run else tail - 1
            yield from held
            held.clear()
        while len(held) > LEAD_FRAMES + run:
            held.popleft()
        if not run and not tail:
            yield held[0][0] if held else start, NO_SAMPLES


def shouted_frames(waveform: Waveform) -> Iterator[tuple[int, Waveform]]:
    """Like `speech_frames`, for a voice so high that the detector knows it only when slowed."""
    if len(waveform) < SURE_FRAMES * FRAME_SAMPLES:
        return
    ((_, waveform),) = _centred([(0, waveform)])
    slowed = np.fft.irfft(np.fft.rfft(waveform), round(len(waveform) / SLOWED)).astype(np.float32)
    if not (rated := [(start * SLOWED, p) for start, _, p in _rated_frames([slowed])]):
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


def _rated_frames(blocks: Iterable[Waveform]) -> Iterator[tuple[int, Waveform, float]]:
    """Each frame with its probability of speech, or -1 where there is nothing to hear."""
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    context = np.zeros(CONTEXT_SAMPLES, np.float32)
    earlier_peaks = np.zeros(LEVEL_FRAMES - 1, np.float32)
    for start, stretch in _centred(_stretches(blocks)):
        heard = sliding_window_view(np.append(context, stretch), CONTEXT_SAMPLES + FRAME_SAMPLES)
        heard, frames = heard[::FRAME_SAMPLES], stretch.reshape(-1, FRAME_SAMPLES)
        silent = np.ptp(frames, axis=1) < SILENT_PEAK
        peaks = np.append(earlier_peaks, np.abs(frames).max(1))
        levels = sliding_window_view(peaks, LEVEL_FRAMES).max(1).clip(SILENT_PEAK)
        levels = np.maximum(levels, peaks[-len(frames) :].max())
        silent |= levels < INAUDIBLE_PEAK
        inputs = {"input": heard * (LEVEL / levels)[:, None], "h": hidden, "c": cell}
        probabilities, hidden, cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        context, earlier_peaks = stretch[-CONTEXT_SAMPLES:], peaks[1 - LEVEL_FRAMES :]
        starts = range(start, start + len(stretch), FRAME_SAMPLES)
        yield from zip(starts, frames, np.where(silent, -1, probabilities.ravel()), strict=True)


def _centred(stretches: Iterable[tuple[int, Waveform]]) -> Iterator[tuple[int, Waveform]]:
    """Without an offset that is large, or large beside the sound so far. Small ones do no harm.

    Silence that was spliced in has no offset, and stays as it is.
    """
    offset = peak = 0.0
    for start, stretch in stretches:
        zeros = stretch == 0
        sounding = ~(zeros & np.roll(zeros, 1) | zeros & np.roll(zeros, -1))
        if len(sound := stretch[sounding]) >= SHORTEST_MEAN_SAMPLES:
            mean, peak = float(sound.mean()), max(peak, float(np.ptp(sound)) / 2)
            harmless = max(min(peak / 4, LARGE_OFFSET), float(sound.std()) / 4, SMALL_OFFSET)
            offset = mean if abs(mean - offset) > harmless else offset
        yield start, stretch - np.float32(offset) * sounding if offset else stretch


def _stretches(blocks: Iterable[Waveform]) -> Iterator[tuple[int, Waveform]]:
    """Whole frames, cut alike however the stream arrives, from its first sound on."""
    size, start, pending = FRAMES_PER_CALL * FRAME_SAMPLES, 0, np.zeros(0, np.float32)
    sounding = False
    for block in blocks:
        if not sounding:
            sounds = np.flatnonzero(np.abs(block) >= SILENT_PEAK)
            sounding = bool(len(sounds))
            skipped = int(sounds[0]) if sounding else len(block)
            start, block = start + skipped, block[skipped:]
        pending = np.append(pending, block)
        while len(pending) >= size:
            yield start, pending[:size]
            start, pending = start + size, pending[size:]
    if whole := len(pending) // FRAME_SAMPLES * FRAME_SAMPLES:
        yield start, pending[:whole]
