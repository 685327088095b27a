"""Constant-Q cepstral coefficients, in batched PyTorch.

Todisco, Delgado and Evans, "Constant Q cepstral coefficients: a spoofing countermeasure for
automatic speaker verification". The transform is global and circular, so crop first.
"""

from functools import cache, lru_cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from earwitness.audio.waveform import SAMPLE_RATE

Preset = Literal["default", "baseline-2021"]

COEFFICIENTS = 20
CQCC_WIDTH = 3 * COEFFICIENTS
"""The coefficients, their deltas and their double deltas."""
BANDWIDTH_OFFSET_HZ = 228.7
GRID_POINTS_IN_FIRST_OCTAVE = 16
DELTA_REACH_FRAMES = 3
POWER_FLOOR = 2.2204e-16
# Bins per octave, and the lowest and highest frequency in Hz.
SCALES = {"default": (96, 15.625, 8000.0), "baseline-2021": (12, 62.5, 4000.0)}


def bands(preset: Preset) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Centres and bandwidths, in Hz, of the bins that lie wholly between 0 and Nyquist."""
    per_octave, lowest, highest = SCALES[preset]
    centres = lowest * 2 ** (
        np.arange(int(per_octave * np.log2(highest / lowest)) + 1) / per_octave
    )
    widths = (2 ** (1 / per_octave) - 2 ** (-1 / per_octave)) * (centres + BANDWIDTH_OFFSET_HZ)
    kept = (centres - widths / 2 >= 0) & (centres + widths / 2 <= SAMPLE_RATE / 2)
    return centres[kept], widths[kept]


def _curvatures(knots: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix that maps values at `knots` to their not-a-knot spline's second derivatives."""
    h, inner = np.diff(knots), np.arange(1, len(knots) - 1)
    left, right = np.zeros((2, len(knots), len(knots)))
    for offset, continuity, slope in (
        (-1, h[:-1], 6 / h[:-1]),
        (0, 2 * (h[:-1] + h[1:]), -6 / h[:-1] - 6 / h[1:]),
        (1, h[1:], 6 / h[1:]),
    ):
        left[inner, inner + offset], right[inner, inner + offset] = continuity, slope
    left[0, :3] = h[1], -h[0] - h[1], h[0]
    left[-1, -3:] = h[-1], -h[-1] - h[-2], h[-2]
    return np.asarray(np.linalg.solve(left, right), np.float64)


@cache
def cepstral_matrix(preset: Preset) -> NDArray[np.float64]:
    """`[20, bins]`: a cubic spline onto a linear grid, then the orthonormal DCT-II."""
    knots, _ = bands(preset)
    step = SCALES[preset][1] / GRID_POINTS_IN_FIRST_OCTAVE
    points = np.arange(int((knots[-1] - knots[0]) / step) + 1)
    dct = np.cos(np.pi * np.outer(points + 0.5, np.arange(COEFFICIENTS)) / len(points))
    dct /= np.linalg.norm(dct, axis=0)

    grid = knots[0] + step * points
    below = np.searchsorted(knots[1:-1], grid)
    h = np.diff(knots)[below]
    above_share = (grid - knots[below]) / h
    on_values, on_curvatures = np.zeros((2, len(knots), COEFFICIENTS))
    for knot, share in ((below, 1 - above_share), (below + 1, above_share)):
        np.add.at(on_values, knot, share[:, None] * dct)
        np.add.at(on_curvatures, knot, ((share**3 - share) * h**2 / 6)[:, None] * dct)
    return np.asarray(on_values.T + on_curvatures.T @ _curvatures(knots))


class _Plan(NamedTuple):
    taps: Tensor
    """`[bins, times]`: the DFT bin that each entry of a band is read from."""
    windows: Tensor
    """`[bins, times]`, zero beyond each band's own width."""
    cepstral: Tensor


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _plan(preset: Preset, samples: int, device: torch.device) -> _Plan:
    centres_hz, widths_hz = bands(preset)
    centres = torch.from_numpy(centres_hz * samples / SAMPLE_RATE).long()[:, None]
    widths = torch.from_numpy(widths_hz * samples / SAMPLE_RATE + 0.5).long().clamp(min=4)[:, None]
    times = int(widths[-1])
    # Bands start at entry 0 instead of being centred on it. That changes only the phase.
    entries = torch.arange(times)
    offsets = entries - widths // 2
    hann = 0.5 + 0.5 * torch.cos(2 * torch.pi * offsets / widths)
    return _Plan(
        ((centres + offsets) % samples).to(device),
        (hann * (entries < widths) * (2 / samples)).to(device, torch.complex64),
        torch.from_numpy(cepstral_matrix(preset)).to(device, torch.float32),
    )


def constant_q_power(waveforms: Tensor, preset: Preset) -> Tensor:
    """Map `[batch, samples]` to squared magnitudes, `[batch, bins, times]`."""
    taps, windows, _ = _plan(preset, waveforms.shape[1], waveforms.device)
    # In float32, the rounding of loud bands would drown the empty ones of band-limited audio.
    precise = torch.float32 if waveforms.device.type == "mps" else torch.float64
    spectra = torch.fft.fft(waveforms.to(precise)).to(torch.complex64)
    banded = spectra.gather(1, taps.view(1, -1).expand(len(spectra), -1)).view(-1, *taps.shape)
    rows: Tensor = torch.fft.ifft(banded.mul_(windows), norm="forward")
    return rows.real.square().addcmul_(rows.imag, rows.imag)


def _deltas(series: Tensor) -> Tensor:
    """Regression slopes along the last axis, with the edges repeated."""
    reach = DELTA_REACH_FRAMES
    lags = torch.arange(-reach, reach + 1, dtype=series.dtype, device=series.device)
    padded = functional.pad(series, (reach, reach), mode="replicate")
    return padded.unfold(-1, len(lags), 1) @ (lags / lags.square().sum())


class Cqcc(nn.Module):
    """Has no state, and computes in float32 even under autocast."""

    def __init__(self, preset: Preset = "default") -> None:
        super().__init__()
        self.preset = preset

    def forward(self, waveforms: Tensor, frames: int) -> Tensor:
        """Map `[batch, samples]` to `[batch, frames, 60]`, average-pooled over time."""
        device = waveforms.device
        cepstral = _plan(self.preset, waveforms.shape[1], device).cepstral
        # One item's bands fit a CPU's cache, and a whole batch's do not.
        parts = waveforms.split(1 if device.type == "cpu" else len(waveforms))
        with torch.autocast(device.type, enabled=False):
            powers = (constant_q_power(part, self.preset) for part in parts)
            static = torch.cat([cepstral @ power.add_(POWER_FLOOR).log_() for power in powers])
            deltas = _deltas(static)
            stacked = torch.cat([static, deltas, _deltas(deltas)], dim=1)
            return functional.adaptive_avg_pool1d(stacked, frames).transpose(1, 2).contiguous()
