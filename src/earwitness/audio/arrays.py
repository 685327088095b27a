"""Samples that a program hands over, as frames for the decoder."""

from collections.abc import Iterator

import av
import numpy as np
from numpy.typing import ArrayLike

from earwitness.audio.waveform import check_format


def by_samples(array: ArrayLike) -> np.ndarray:
    """`[samples, channels]`. The shorter axis is that of the channels."""
    samples = np.atleast_2d(np.asarray(array))
    across = samples.shape[0] < samples.shape[1] or not samples.shape[1]
    return samples.T if across else samples


class ArrayDecoder:
    """Takes the arrays of one recording, in turn."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._bits = 16  # a list's integers become int64, so a wide type's range says little

    def __call__(self, array: ArrayLike) -> Iterator[av.AudioFrame]:
        samples = np.asarray(array)
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
            raise ValueError(
                "expected numbers of shape [samples], or with one more axis for channels"
            )
        channels = samples.shape[1] if samples.ndim == 2 else 1
        check_format(self._rate, channels)
        rate, kind, scale = int(self._rate), samples.dtype.kind, 1
        if kind != "f":
            largest = max(int(samples.max(initial=0)), -int(samples.min(initial=0)))
            while largest > 2 ** (self._bits - (kind == "i")):
                self._bits *= 2
            scale = 2 ** (min(self._bits, 8 * samples.itemsize) - 1)
        for start in range(0, len(samples), rate):
            block = samples[start : start + rate].astype(np.float32, order="C") / np.float32(scale)
            block -= kind == "u"
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{channels}C")
            frame.sample_rate = rate
            yield frame
