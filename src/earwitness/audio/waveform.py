"""The one form that audio takes inside the package."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000

Waveform: TypeAlias = NDArray[np.float32]
"""Mono samples at `SAMPLE_RATE`, full scale at 1."""


def limited(waveform: np.ndarray) -> Waveform:
    """Scaled down, if need be, to full scale."""
    return np.asarray(waveform / max(1.0, float(np.abs(waveform).max())), np.float32)
