"""Measures of how much a window can tell, for calibration."""

import torch
from torch import Tensor, nn

from earwitness.audio.spectra import QUALITY_FRAME_SAMPLES as FRAME_SAMPLES
from earwitness.audio.spectra import quality_matrices
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.encoders.filterbank import power

BANDWIDTH_FLOOR_DB = 60


class Quality(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.basis = nn.Buffer(torch.from_numpy(quality_matrices()["basis"]), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        """From `[batch, samples]` to `[batch, 1, 3]`: seconds, bandwidth (kHz) and dynamics (dB).

        Dynamics, loud frames over quiet ones, shrink with noise and reverberation.
        """
        frames = windows.unfold(1, FRAME_SAMPLES, FRAME_SAMPLES)
        spectra = power(frames, self.basis).clamp(min=1e-12)
        spectrum = spectra.mean(1)
        audible = spectrum >= spectrum.amax(1, keepdim=True) * 10 ** (-BANDWIDTH_FLOOR_DB / 10)
        highest = (audible * torch.arange(spectrum.shape[1], device=windows.device)).amax(1)
        levels = 10 * spectra.sum(2).log10().sort().values
        dynamics = _quantile(levels, 0.95) - _quantile(levels, 0.05)
        seconds = torch.full_like(dynamics, windows.shape[1]) / SAMPLE_RATE
        bandwidth_khz = highest * (SAMPLE_RATE / FRAME_SAMPLES / 1000)
        return torch.stack([seconds, bandwidth_khz, dynamics.clamp(max=60)], 1)[:, None]


def _quantile(ordered: Tensor, share: float) -> Tensor:
    """Of each row, interpolated. `torch.quantile` cannot be exported."""
    ranks = torch.arange(ordered.shape[1], device=ordered.device)
    return (ordered * (1 - (ranks - share * ranks[-1]).abs()).clamp(min=0)).sum(1)
