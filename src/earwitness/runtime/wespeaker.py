"""A speaker model in WeSpeaker's ONNX format, as a pass of its own."""

from collections.abc import Sequence

import numpy as np

from earwitness.audio.spectra import MEL_BINS, filterbank_matrices
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.audio.windows import Windowing
from earwitness.errors import ModelError
from earwitness.hardware import may_saturate, usable_cores
from earwitness.models.folder import StoredModel
from earwitness.models.readings import Reading
from earwitness.runtime.batching import Batcher
from earwitness.runtime.parts import INPUT, PARTS
from earwitness.runtime.passes import SPEAKER, WindowResult
from earwitness.sessions import open_session


class WespeakerPass:
    """The graph maps mean-free log-mel frames `[batch, frames, 80]` to `[batch, size]`."""

    windowing = Windowing(samples=10 * SAMPLE_RATE)

    def __init__(self, model: StoredModel) -> None:
        assert model.config.speaker
        graph, source = model.onnx, model.config.name
        self.filterbank = open_session(PARTS / "log_mel.onnx")
        self.matrices = filterbank_matrices(model.config.speaker.taper)
        if model.config.speaker.taper == "povey":
            self.matrices["basis"] /= 2**15
        try:
            self.session = open_session(graph, guarded=may_saturate())
            if self._embed(np.zeros(SAMPLE_RATE, np.float32)).ndim != 1:
                raise ValueError("its output is not one vector for each recording")
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(
                f"{source}: not a WeSpeaker model, which maps [batch, frames, {MEL_BINS}] to "
                f"embeddings: {error}"
            ) from None
        self.batcher = Batcher(self._compute, "cpu", usable_cores())

    def _embed(self, waveform: Waveform) -> np.ndarray:
        (bins,) = self.filterbank.run(None, {INPUT: waveform[None], **self.matrices})
        feed = {self.session.get_inputs()[0].name: bins - bins.mean(1, keepdims=True)}
        return np.array(self.session.run(None, feed)[0][0])

    def _compute(self, groups: Sequence[Sequence[Waveform]]) -> list[list[WindowResult]]:
        """Of a window's quality, a speaker score uses only the seconds."""
        return [
            [{SPEAKER: Reading(self._embed(w), np.array([len(w) / SAMPLE_RATE]))} for w in group]
            for group in groups
        ]
