"""Measures of how much a window can tell, for calibration."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from earwitness.audio.spectra import fourier_basis, power
from earwitness.audio.waveform import SAMPLE_RATE

FRAME_SAMPLES = 256
BANDWIDTH_FLOOR_DB = 60
BASIS = fourier_basis(np.diag(np.blackman(FRAME_SAMPLES)), FRAME_SAMPLES)
_basis_on = cache(BASIS.to)


def measure(windows: Tensor) -> Tensor:
    """From `[batch, samples]` to `[batch, 3]`: seconds, bandwidth in kHz, and dynamics in dB.

    Dynamics, loud frames over quiet ones, shrink with noise and reverberation.
    """
    basis = BASIS if windows.is_cpu else _basis_on(windows.device)
    spectra = power(windows.unfold(1, FRAME_SAMPLES, FRAME_SAMPLES), basis).clamp(min=1e-12)
    spectrum = spectra.mean(1)
    audible = spectrum >= spectrum.amax(1, keepdim=True) * 10 ** (-BANDWIDTH_FLOOR_DB / 10)
    highest = (audible * torch.arange(spectrum.shape[1], device=windows.device)).amax(1)
    levels = 10 * spectra.sum(2).log10().sort().values
    dynamics = _quantile(levels, 0.95) - _quantile(levels, 0.05)
    seconds = torch.full_like(dynamics, windows.shape[1]) / SAMPLE_RATE
    bandwidth_khz = highest * (SAMPLE_RATE / FRAME_SAMPLES / 1000)
    return torch.stack([seconds, bandwidth_khz, dynamics.clamp(max=60)], 1)


def _quantile(ordered: Tensor, share: float) -> Tensor:
    """Of each row, interpolated. `torch.quantile` cannot be exported."""
    ranks = torch.arange(ordered.shape[1], device=ordered.device)
    return (ordered * (1 - (ranks - share * ranks[-1]).abs()).clamp(min=0)).sum(1)
