"""The Kaldi-style log-mel features that W2V-BERT 2.0 and WeSpeaker read, batched on any device."""

from typing import Literal

import torch
from torch import Tensor, nn

from earwitness.audio.spectra import FRAME_SAMPLES, HOP_SAMPLES, filterbank_matrices

FLOOR = 1.192092955078125e-07


def power(frames: Tensor, basis: Tensor) -> Tensor:
    real, imaginary = (frames @ basis).square().chunk(2, -1)
    return real + imaginary


class Filterbank(nn.Module):
    basis: Tensor
    triangles: Tensor

    def __init__(self, taper: Literal["povey", "hamming"] = "povey") -> None:
        super().__init__()
        for name, matrix in filterbank_matrices(taper).items():
            self.register_buffer(name, torch.from_numpy(matrix), persistent=False)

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
