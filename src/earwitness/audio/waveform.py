"""The one form that audio takes inside the package."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 1000, 768_000
MOST_CHANNELS = 64

Waveform: TypeAlias = NDArray[np.float32]
"""Mono samples at `SAMPLE_RATE`, full scale at 1."""


def limited(waveform: np.ndarray) -> Waveform:
    """Scaled down, if need be, to full scale."""
    return np.asarray(waveform / max(1.0, float(np.abs(waveform).max())), np.float32)


def check_format(rate: int, channels: int) -> None:
    """Of audio that is to become a waveform."""
    if not LOWEST_RATE_HZ <= rate <= HIGHEST_RATE_HZ:
        raise ValueError(f"its rate, {rate} Hz, is outside {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ}")
    if channels > MOST_CHANNELS:
        raise ValueError(f"it has {channels} channels; the limit is {MOST_CHANNELS}")
