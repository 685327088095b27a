"""A speaker model in WeSpeaker's ONNX format, as a pass of its own."""

import numpy as np
import torch
from torch import Tensor

from earwitness.audio import quality
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.audio.windowing import Windowing
from earwitness.encoders.filterbank import MEL_BINS, Filterbank
from earwitness.errors import ModelError
from earwitness.inference.graphs import open_session
from earwitness.inference.passes import SPEAKER, WindowResult
from earwitness.models.backbone import tensor_batcher


class WespeakerPass:
    """The graph maps mean-free log-mel frames `[batch, frames, 80]` to `[batch, size]`."""

    windowing = Windowing(samples=10 * SAMPLE_RATE)

    def __init__(self, graph: bytes, source: str) -> None:
        self.filterbank = Filterbank("hamming")
        try:
            self.session = open_session(graph)
            if self._embed(torch.zeros(SAMPLE_RATE)).ndim != 1:
                raise ValueError("its output is not one vector for each recording")
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(
                f"{source}: not a WeSpeaker model, which maps [batch, frames, {MEL_BINS}] to "
                f"embeddings: {error}"
            ) from None
        self.batcher = tensor_batcher(self._compute, torch.device("cpu"))

    def _embed(self, waveform: Tensor) -> np.ndarray:
        bins = self.filterbank.log_mel(waveform[None])
        feed = {self.session.get_inputs()[0].name: (bins - bins.mean(1, keepdim=True)).numpy()}
        return np.array(self.session.run(None, feed)[0][0])

    def _compute(self, groups: list[Tensor]) -> list[list[WindowResult]]:
        return [
            [{SPEAKER: (self._embed(w), quality.measure(w[None])[0].numpy())} for w in group]
            for group in groups
        ]
