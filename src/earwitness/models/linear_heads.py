"""Stored heads that are linear in their inputs, in NumPy."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.errors import ModelError
from earwitness.models import unit_measures
from earwitness.models.config import NetworkConfig
from earwitness.models.folder import Tensors
from earwitness.models.head_settings import PooledSettings, UnitsSettings
from earwitness.models.taps import MODULES, Tap, taps_of, unit_inputs, whole_and_halves
from earwitness.pretrained.conformer import SIZES

NAMES = {"units": "output", "pooled": "network.1"}
"""Of each kind's linear map."""


def is_linear(config: NetworkConfig) -> bool:
    return config.head.kind in NAMES and not getattr(config.head, "hidden", 0)


class LinearHeads:
    """Gives what `networks.stored_heads.StoredHeads` does, for the published W2V-BERT."""

    def __init__(
        self, config: NetworkConfig, tensors: Tensors, source: object, *, scores: bool
    ) -> None:
        head = config.head
        assert config.encoder.depth and isinstance(head, PooledSettings | UnitsSettings)
        self.head, self.taps, self.scores = head, taps_of(head, config.encoder.depth), scores
        shapes = _shapes(head, len(self.taps))
        expected = {f"heads.{n}.{k}": s for n in range(config.heads) for k, s in shapes.items()}
        require_shapes(expected, {k: t for k, t in tensors.items() if "." in k}, source)
        self._weights = [
            {k.split(".")[-1]: tensors[f"heads.{n}.{k}"].astype(np.float32) for k in shapes}
            for n in range(config.heads)
        ]

    def __call__(self, values: Mapping[Tap, NDArray[np.float32]]) -> NDArray[Any]:
        """The `outputs` of `Readings`, for one window."""
        rows = np.concatenate([values[tap] for tap in self.taps])  # [layers, rows, size]
        inputs = rows.reshape(1, -1)
        if isinstance(self.head, UnitsSettings):
            spans = whole_and_halves(rows, spans=3 if self.scores else 1)
            inputs = unit_inputs(spans.swapaxes(0, 1), self.head.means)
        outputs: NDArray[Any] = np.mean([self._read(inputs, own) for own in self._weights], 0)
        return outputs.squeeze()

    def _read(self, inputs: NDArray[Any], own: Tensors) -> Any:
        inputs = (inputs - own["mean"]) / own["deviation"]
        outputs = _product(own["weight"], inputs) + own["bias"]
        if not self.scores:
            sketches = [unit_measures.sketch(inputs, own["signs"])] if "signs" in own else []
            return np.concatenate([outputs, *sketches], 1)
        raw = outputs[:, 1] - outputs[:, 0]
        if isinstance(self.head, UnitsSettings) and self.head.novelty:
            halves = unit_measures.watched(inputs[1:], len(self.taps), self.head.means)
            along_known = partial(_product, own["directions"])
            novel = unit_measures.novelty(halves[:1], halves[1:], along_known)
            raw *= unit_measures.trust(novel, own["limits"])
        return raw


def _product(matrix: NDArray[Any], rows: NDArray[Any]) -> Any:
    """`rows @ matrix.T`, without starting threads beside the encoder's."""
    return np.vecdot(matrix, rows[:, None])


def _shapes(head: PooledSettings | UnitsSettings, layers: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    size, linear = 2 * layers * SIZES["hidden_size"], NAMES[head.kind]
    if isinstance(head, UnitsSettings):
        units = layers * len(MODULES) * SIZES["intermediate_size"]
        size = (1 + head.means) * units
        if head.sketch:
            shapes["signs"] = size // head.sketch, head.sketch
        if head.novelty:
            shapes["novelty.directions"] = head.novelty, units // unit_measures.WATCHED_STEP
            shapes["novelty.limits"] = (2,)
    shapes |= {"standardise.mean": (size,), "standardise.deviation": (size,)}
    return shapes | {f"{linear}.weight": (head.outputs, size), f"{linear}.bias": (head.outputs,)}


def require_shapes(expected: Mapping[str, Any], tensors: Tensors, source: object) -> None:
    given = {name: tensor.shape for name, tensor in tensors.items()}
    if misfits := sorted(expected.items() ^ given.items()):
        raise ModelError(f"{source}: the weights do not fit the configuration at {misfits[0][0]}")
