"""A pass that needs no PyTorch: the encoder in ONNX Runtime, and linear heads in NumPy."""

from collections.abc import Mapping, Sequence

from earwitness.audio.waveform import Waveform
from earwitness.hardware import Precision, usable_cores
from earwitness.models.linear_heads import LinearHeads
from earwitness.models.taps import QUALITY
from earwitness.pretrained.sources import resolve
from earwitness.runtime.batching import Batcher
from earwitness.runtime.graph_encoder import GraphEncoder
from earwitness.runtime.passes import SPEAKER, Network, WindowResult, deepest


class GraphPass:
    def __init__(self, networks: Mapping[str, Network], precision: Precision, source: str) -> None:
        shared = deepest(networks).config
        self.windowing = shared.windows
        self.heads = {
            name: LinearHeads(one.config, one.tensors, source, scores=name != SPEAKER)
            for name, one in networks.items()
        }
        taps = {QUALITY, *(tap for heads in self.heads.values() for tap in heads.taps)}
        weights = resolve(shared.encoder.name, shared.encoder.revision)
        self.encoder = GraphEncoder(weights, precision, taps)
        self.batcher = Batcher(self._compute, "cpu", usable_cores())

    def _compute(self, groups: Sequence[Sequence[Waveform]]) -> list[list[WindowResult]]:
        return [list(map(self._read, group)) for group in groups]

    def _read(self, window: Waveform) -> WindowResult:
        values = self.encoder(window)
        return {name: (heads(values), values[QUALITY][0, 0]) for name, heads in self.heads.items()}
