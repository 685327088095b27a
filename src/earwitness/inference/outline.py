"""Tells whether two recordings are one, though it was saved again or in another format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.models.readings import unit

MOST_BLOCKS = 120
STEP_SAMPLES = SAMPLE_RATE // 400
AVERAGED_SAMPLES = 5  # weakens what a telephone line would lose
FRAME_STEPS = 10
SLACK_STEPS = 100  # codecs' delay and padding
SAME_CORRELATION = 0.97


def step_energies(block: Waveform) -> np.ndarray:
    steps = block[: len(block) // STEP_SAMPLES * STEP_SAMPLES]
    low = steps.reshape(-1, STEP_SAMPLES // AVERAGED_SAMPLES, AVERAGED_SAMPLES).mean(2)
    return np.asarray(np.square(low).sum(1))


@dataclass(frozen=True)
class Outline:
    digest: str
    """Of the samples of all its channels, whichever was heard."""
    seconds: float
    loudness: np.ndarray
    """Its rise and fall within syllables, which no speaker repeats to within milliseconds."""

    @classmethod
    def of(cls, digest: str, seconds: float, energies: Sequence[np.ndarray]) -> Self:
        """From the `step_energies` of its first blocks."""
        steps = np.concatenate([*energies, np.zeros(SLACK_STEPS)])
        frames = np.sqrt(np.convolve(steps, np.hanning(FRAME_STEPS)))
        detail = frames - np.convolve(frames, np.ones(SLACK_STEPS) / SLACK_STEPS, "same")
        return cls(
            digest, seconds, np.rint(127 * detail / (abs(detail).max() or 1)).astype(np.int8)
        )

    def matches(self, other: "Outline") -> bool:
        if self.digest == other.digest:
            return True
        if abs(self.seconds - other.seconds) * SAMPLE_RATE > SLACK_STEPS * STEP_SAMPLES:
            return False
        size = min(len(self.loudness), len(other.loudness))
        ours, theirs = (unit(one.loudness[:size].astype(np.float32)) for one in (self, other))
        return bool(np.correlate(np.pad(theirs, SLACK_STEPS), ours).max() > SAME_CORRELATION)
