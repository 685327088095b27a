"""Power spectra as one matrix product, which is quick on every device and in ONNX Runtime."""

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor


def fourier_basis(shaping: npt.NDArray[np.float64], size: int) -> Tensor:
    """`[samples, 2 x bins]`: the linear map `shaping` of a frame, then its DFT of `size` points.

    NumPy does the work, as this runs on import: once PyTorch has started its threads, it hangs
    in a forked child.
    """
    spectra = np.fft.rfft(shaping, size)
    return torch.from_numpy(np.hstack([spectra.real, spectra.imag], dtype=np.float32))


def power(frames: Tensor, basis: Tensor) -> Tensor:
    real, imaginary = (frames @ basis).square().chunk(2, -1)
    return real + imaginary
