"""The Kaldi-style log-mel features that W2V-BERT 2.0 and WeSpeaker read, batched on any device."""

from typing import Literal

import torch
from torch import Tensor, nn

from earwitness.audio.spectra import fourier_basis, power
from earwitness.audio.waveform import SAMPLE_RATE

FRAME_SAMPLES = 400
HOP_SAMPLES = 160
FFT_SAMPLES = 512
MEL_BINS = 80
LOWEST_HZ = 20
PRE_EMPHASIS = 0.97
FLOOR = 1.192092955078125e-07


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz.double() / 700)


class Filterbank(nn.Module):
    basis: Tensor
    triangles: Tensor

    def __init__(self, taper: Literal["povey", "hamming"] = "povey") -> None:
        super().__init__()
        hann = torch.hann_window(FRAME_SAMPLES, periodic=False, dtype=torch.float64)
        window = hann**0.85 if taper == "povey" else 0.08 + 0.92 * hann
        low, high = _mel(torch.tensor([LOWEST_HZ, SAMPLE_RATE / 2])).tolist()
        centres = torch.linspace(low, high, MEL_BINS + 2, dtype=torch.float64)[1:-1]
        distances = _mel(torch.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE))[:, None] - centres
        triangles = (1 - distances.abs() * (MEL_BINS + 1) / (high - low)).clamp(min=0)
        # Taking out a frame's mean, pre-emphasis and the taper are linear, so they join the DFT.
        centred = torch.eye(FRAME_SAMPLES, dtype=torch.float64) - 1 / FRAME_SAMPLES
        earlier = torch.cat([centred[:, :1], centred[:, :-1]], 1)
        shaping = (centred - PRE_EMPHASIS * earlier) * window * 2**15
        basis = fourier_basis(shaping.numpy(force=True), FFT_SAMPLES)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("triangles", triangles.float(), persistent=False)

    def log_mel(self, waveforms: Tensor) -> Tensor:
        """Map `[batch, samples]` to `[batch, frames, 80]`, a frame every 10 ms."""
        with torch.autocast(waveforms.device.type, enabled=False):
            spectra = power(waveforms.unfold(1, FRAME_SAMPLES, HOP_SAMPLES), self.basis)
            return (spectra @ self.triangles).clamp(min=FLOOR).log()

    def forward(self, waveforms: Tensor) -> Tensor:
        """Map `[batch, samples]` to `[batch, frames, 160]`: standardised pairs of frames."""
        bins = self.log_mel(waveforms)
        variance, mean = torch.var_mean(bins, 1, keepdim=True)
        bins = (bins - mean) / (variance + 1e-7).sqrt()
        pairs: Tensor = bins[:, : bins.shape[1] // 2 * 2].unflatten(1, (-1, 2))
        return pairs.flatten(2)
