"""A pass that needs no PyTorch: the encoder in ONNX Runtime, and linear heads in NumPy."""

from collections.abc import Mapping, Sequence

from earwitness.audio.waveform import Waveform
from earwitness.hardware import Precision, usable_cores
from earwitness.models.linear_heads import LinearHeads
from earwitness.models.taps import QUALITY, steps_of
from earwitness.pretrained.sources import resolve
from earwitness.runtime.batching import Batcher
from earwitness.runtime.graph_encoder import GraphEncoder
from earwitness.runtime.passes import VOICES, Network, WindowResult, deepest, is_member


class GraphPass:
    def __init__(self, networks: Mapping[str, Network], precision: Precision, source: str) -> None:
        shared = deepest(networks).config
        self.windowing = shared.windows
        built = {
            one: LinearHeads(one.config, one.tensors, source, scores=is_member(name))
            for one, name in {one: name for name, one in networks.items()}.items()
        }
        self.heads = {name: built[one] for name, one in networks.items()}
        taps = {QUALITY, *(tap for heads in self.heads.values() for tap in heads.taps)}
        taps |= {*steps_of(list(taps))} if VOICES in networks else set()
        weights = resolve(shared.encoder.name, shared.encoder.revision)
        self.encoder = GraphEncoder(weights, precision, taps)
        self.batcher = Batcher(self._compute, "cpu", usable_cores())

    def _compute(self, groups: Sequence[Sequence[Waveform]]) -> list[list[WindowResult]]:
        return [list(map(self._read, group)) for group in groups]

    def _read(self, window: Waveform) -> WindowResult:
        values = self.encoder(window)
        found = {heads: heads(values) for heads in set(self.heads.values())}
        return {name: found[heads] for name, heads in self.heads.items()}
