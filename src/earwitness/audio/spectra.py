"""Power spectra as one matrix product, which is quick on every device and in ONNX Runtime."""

import torch
from torch import Tensor


def fourier_basis(shaping: Tensor, size: int) -> Tensor:
    """`[samples, 2 x bins]`: the linear map `shaping` of a frame, then its DFT of `size` points."""
    spectra = torch.fft.rfft(shaping.double(), size)
    return torch.cat([spectra.real, spectra.imag], 1).float()


def power(frames: Tensor, basis: Tensor) -> Tensor:
    real, imaginary = (frames @ basis).square().chunk(2, -1)
    return real + imaginary
