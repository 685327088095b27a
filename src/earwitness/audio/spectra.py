"""Spectra as matrix products, which are quick on every device and in ONNX Runtime."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from earwitness.audio.waveform import SAMPLE_RATE

Matrices = dict[str, NDArray[np.float32]]
FRAME_SAMPLES = 400
HOP_SAMPLES = 160
FFT_SAMPLES = 512
MEL_BINS = 80
LOWEST_HZ = 20
PRE_EMPHASIS = 0.97
QUALITY_FRAME_SAMPLES = 256


def filterbank_matrices(taper: Literal["povey", "hamming"] = "povey") -> Matrices:
    """Kaldi's filterbank: `basis` takes a frame to its DFT, and `triangles` its power to bands."""
    hann = np.hanning(FRAME_SAMPLES)
    window = hann**0.85 if taper == "povey" else 0.08 + 0.92 * hann
    low, high = _mel(np.array([LOWEST_HZ, SAMPLE_RATE / 2]))
    centres = np.linspace(low, high, MEL_BINS + 2)[1:-1]
    distances = _mel(np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE))[:, None] - centres
    triangles = (1 - np.abs(distances) * (MEL_BINS + 1) / (high - low)).clip(0)
    # Taking out a frame's mean, pre-emphasis and the taper are linear, so they join the DFT.
    centred = np.eye(FRAME_SAMPLES) - 1 / FRAME_SAMPLES
    earlier = np.hstack([centred[:, :1], centred[:, :-1]])
    shaping = (centred - PRE_EMPHASIS * earlier) * window * 2**15
    return {"basis": _basis(shaping, FFT_SAMPLES), "triangles": triangles.astype(np.float32)}


def quality_matrices() -> Matrices:
    return {"basis": _basis(np.diag(np.blackman(QUALITY_FRAME_SAMPLES)), QUALITY_FRAME_SAMPLES)}


def _basis(shaping: NDArray[np.float64], size: int) -> NDArray[np.float32]:
    """`[samples, 2 x bins]`: the linear map `shaping` of a frame, then its DFT of `size` points."""
    spectra = np.fft.rfft(shaping, size)
    return np.hstack([spectra.real, spectra.imag], dtype=np.float32)


def _mel(hertz: np.ndarray) -> np.ndarray:
    return np.asarray(1127 * np.log1p(hertz / 700))
