"""From blocks of `[samples, channels]` to one channel."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from earwitness.audio.waveform import Waveform

OPPOSED_CORRELATION = -0.5


def mono(blocks: Iterable[np.ndarray], channel: int | None) -> Iterator[Waveform]:
    """The `channel`, from 1, or else the mix."""
    products: Any = 0  # of each pair of channels, summed since the start
    for block in blocks:
        channels = block.shape[1]
        if channel is not None and not 1 <= channel <= channels:
            raise ValueError(f"it has no channel {channel}, only {channels}")
        if channel is not None or channels == 1:
            yield np.ascontiguousarray(block[:, (channel or 1) - 1])
            continue
        sounds = block - block.mean(0)
        products = products + (sounds.T @ sounds).astype(np.float64)
        # A channel in opposite phase to the loudest would cancel it, so it is inverted.
        energies = products.diagonal()
        opposed = products[energies.argmax()] < OPPOSED_CORRELATION * np.sqrt(
            energies * energies.max()
        )
        yield block @ (np.where(opposed, -1, 1) / channels).astype(np.float32)
