"""Keeps a track's samples in step with the time that a player shows."""

from bisect import bisect
from collections.abc import Iterator

import numpy as np

from earwitness.audio.waveform import SAMPLE_RATE, Waveform

TOLERANCE_SECONDS = 0.25  # codecs' delay and padding
LONGEST_GAP_SECONDS = 30 * 3600  # FFmpeg too takes a longer one for a wrong timestamp
MOST_SILENCE_SECONDS = 3600  # once gaps have been filled with this much, they are shortened
SHORTENED_SECONDS = 4


class Clock:
    """Frames are `placed` as they are decoded, and the gaps between them become `silence`."""

    def __init__(self) -> None:
        self.reached = 0.0
        """The player's time at the end of the last frame."""
        self.samples = 0
        """Handed on, with the silence."""
        self._gaps = self._filled = 0.0
        self._cuts, self._skipped = [0.0], [0.0]  # where gaps were shortened; by how much in all

    def placed(self, start: float, seconds: float) -> float:
        """The length of all the gaps before a frame. One that starts too early just follows."""
        if TOLERANCE_SECONDS < start - self.reached < LONGEST_GAP_SECONDS:
            self._gaps, self.reached = self._gaps + start - self.reached, start
        self.reached += seconds
        return self._gaps

    def silence(self, gaps: float) -> Iterator[Waveform]:
        """Blocks for the last gap of those that `placed` gave."""
        gap = gaps - self._filled - self._skipped[-1]
        if gap > max(SHORTENED_SECONDS, MOST_SILENCE_SECONDS - self._filled):
            self._cuts.append(self.samples / SAMPLE_RATE + SHORTENED_SECONDS / 2)
            self._skipped.append(self._skipped[-1] + gap - SHORTENED_SECONDS)
            gap = SHORTENED_SECONDS
        self._filled += gap
        for left in range(round(gap * SAMPLE_RATE), 0, -SAMPLE_RATE):
            yield np.zeros(min(left, SAMPLE_RATE), np.float32)

    def shown(self, seconds: float) -> float:
        """The player's time, so many seconds into the samples."""
        return seconds + self._skipped[bisect(self._cuts, seconds) - 1]
