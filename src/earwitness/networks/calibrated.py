"""A whole model as one module, from windows to calibrated scores and embeddings, for export."""

import logging

import numpy as np
import torch
from onnx import ModelProto
from torch import Tensor, nn
from torch.nn import functional

from earwitness.audio.windows import PEAK
from earwitness.errors import ModelError, UsageError
from earwitness.models.detector_scores import combined, window_scores
from earwitness.models.folder import StoredModel
from earwitness.networks.torch_pass import Scorer
from earwitness.networks.tracing import SAMPLES, trace
from earwitness.runtime.parts import INPUT
from earwitness.runtime.passes import SPEAKER, deepest, member_name, sharing

log = logging.getLogger("earwitness")


class Calibrated(nn.Module):
    """What `detect` and `embed` would say of a recording that is one window."""

    def __init__(self, model: StoredModel) -> None:
        super().__init__()
        groups, self.detector = sharing(model, "float32"), model.config.detector
        shapes = {deepest(group).config.windows for group in groups}
        if not shapes:
            raise UsageError(f"{model.config.name}: is an ONNX model already")
        self.windowing = deepest(groups[0]).config.windows
        if len({(one.mode == "speech", one.tiles and one.samples) for one in shapes}) > 1:
            # The detector's come first; a speaker head that hears otherwise needs its own file.
            groups = [group for group in groups if group.keys() != {SPEAKER}]
            if any(deepest(group).config.windows != self.windowing for group in groups):
                raise UsageError(f"{model.config.name}: its members cut different windows")
            log.warning("The speaker head cuts other windows than the detector, and is left out")
        self.scorers = [Scorer(group, torch.device("cpu"), model.version) for group in groups]
        if any(tap.form == "cqcc" for scorer in self.scorers for tap in scorer.taps):
            raise UsageError(  # PyTorch's exporter fails on the transform's complex arithmetic
                f"{model.config.name}: has a CQCC branch, which cannot be exported; "
                "a model trained with --set head.cqcc=none can"
            )
        self.parts = nn.ModuleList(self.scorers)
        self.outputs = ["score"] * bool(self.detector)
        self.outputs += ["embedding"] * any(SPEAKER in group for group in groups)

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        (waveforms,) = inputs
        if self.windowing.mode == "speech":
            waveforms = waveforms * (PEAK / waveforms.abs().amax(1, keepdim=True).clamp(min=1e-9))
        found: dict[str, Tensor] = {}
        for scorer in self.scorers:
            *outputs, quality = scorer(waveforms)
            found |= dict(zip(scorer.names, outputs, strict=True))
        results = []
        if self.detector:
            members = enumerate(self.detector.members)
            scores = [window_scores(m, found[member_name(n)], quality, torch) for n, m in members]
            results.append(combined(self.detector, scores))
        if SPEAKER in found:
            results.append(functional.normalize(found[SPEAKER]))
        return tuple(results)

    @torch.no_grad()
    def on_arrays(self, waveforms: np.ndarray) -> list[np.ndarray]:
        return [output.numpy() for output in self([torch.from_numpy(waveforms)])]

    def traced(self, source: object, *, batched: bool) -> ModelProto:
        """The graph's input is `[windows, samples]`; unless `batched`, there is one window."""
        free = {0: torch.export.Dim("windows")} if batched else {}
        free |= {} if self.windowing.tiles else {1: SAMPLES}
        noise = torch.rand(1 + 2 * batched, self.windowing.samples, generator=torch.Generator())
        try:
            return trace(self, {INPUT: noise}, [free], self.outputs)
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise ModelError(f"{source}: PyTorch cannot export this model: {cause}") from None
