"""From decoded frames of one format to blocks at 16 kHz."""

from collections.abc import Iterator

import av
import numpy as np

from earwitness.audio.waveform import SAMPLE_RATE

LARGEST_SAMPLE = 2.0**32


class Resampler:
    def __init__(self, block_samples: int = SAMPLE_RATE) -> None:
        self._av = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=block_samples, threads=1)

    def __call__(self, frame: av.AudioFrame | None) -> Iterator[tuple[np.ndarray, bool]]:
        """Blocks of `[samples, channels]`, and whether each held what is no number. `None` ends."""
        if frame:
            frame.pts = None
        for resampled in self._av.resample(frame):
            channels = resampled.layout.nb_channels
            block = resampled.to_ndarray().reshape(-1, channels).astype(np.float32)
            damaged = not (valid := np.abs(block) <= LARGEST_SAMPLE).all()
            yield np.where(valid, block, np.float32(0)) if damaged else block, damaged
