"""Stored heads that are linear in their inputs, multiplied out into one matrix for NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.errors import ModelError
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
        self.taps, self.scores = taps_of(head, config.encoder.depth), scores
        self.on_units = head.kind == "units"
        width = len(MODULES) * SIZES["intermediate_size"] if self.on_units else SIZES["hidden_size"]
        size, linear = 2 * len(self.taps) * width, NAMES[head.kind]
        shapes: dict[str, Any] = {"standardise.mean": (size,), "standardise.deviation": (size,)}
        shapes |= {f"{linear}.weight": (head.outputs, size), f"{linear}.bias": (head.outputs,)}
        expected = {f"heads.{n}.{k}": s for n in range(config.heads) for k, s in shapes.items()}
        require_shapes(expected, {k: t for k, t in tensors.items() if "." in k}, source)
        weight, bias = np.zeros((head.outputs, size), np.float32), np.zeros(head.outputs)
        for n in range(config.heads):
            mean, deviation, own, offset = (tensors[f"heads.{n}.{key}"] for key in shapes)
            scaled = np.divide(own, deviation, dtype=np.float32) / np.float32(config.heads)
            weight += scaled
            bias += offset / np.float64(config.heads) - np.vecdot(scaled, mean.astype(np.float32))
        if scores:
            weight, bias = weight[1:2] - weight[:1], bias[1] - bias[0]
        self.weight, self.bias = weight, bias.astype(np.float32)

    def __call__(self, values: Mapping[Tap, NDArray[np.float32]]) -> NDArray[Any]:
        """The `outputs` of `Readings`, for one window."""
        rows = np.concatenate([values[tap] for tap in self.taps])  # [layers, rows, size]
        inputs = rows.reshape(1, -1)
        if self.on_units:
            spans = whole_and_halves(rows).swapaxes(0, 1)
            inputs = unit_inputs(spans if self.scores else spans[:1])
        # Unlike a matrix product, this starts no threads beside the encoder's.
        outputs: NDArray[Any] = np.vecdot(self.weight, inputs[:, None]) + self.bias
        return outputs.squeeze()


def require_shapes(expected: Mapping[str, Any], tensors: Tensors, source: object) -> None:
    given = {name: tensor.shape for name, tensor in tensors.items()}
    if misfits := sorted(expected.items() ^ given.items()):
        raise ModelError(f"{source}: the weights do not fit the configuration at {misfits[0][0]}")
