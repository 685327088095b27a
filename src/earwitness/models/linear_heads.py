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
from earwitness.models.readings import Reading
from earwitness.models.taps import (
    MODULES,
    QUALITY,
    Tap,
    by_step,
    steps_of,
    taps_of,
    unit_inputs,
    whole_and_halves,
)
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

    def __call__(self, values: Mapping[Tap, NDArray[np.float32]]) -> Reading:
        """For one window. It has steps if `values` has their taps."""
        rows = np.concatenate([values[tap] for tap in self.taps])  # [layers, rows, size]
        inputs, steps = rows.reshape(1, -1), None
        if isinstance(self.head, UnitsSettings):
            spans = whole_and_halves(rows, spans=3 if self.scores else 1)
            inputs = unit_inputs(spans.swapaxes(0, 1), self.head.means)
            if layers := [values[tap] for tap in steps_of(self.taps) if tap in values]:
                steps = unit_inputs(by_step(layers), self.head.means)
        found = [self._read(inputs, steps, own) for own in self._weights]
        outputs, trust = (np.mean(own, 0) for own in zip(*found, strict=True))
        whole, by_steps = outputs[: len(inputs)].squeeze(), outputs[len(inputs) :]
        quality = values[QUALITY][0, 0] if QUALITY in values else np.zeros(0)
        return Reading(whole, quality, None if steps is None else by_steps, float(trust))

    def _read(self, spans: NDArray[Any], steps: NDArray[Any] | None, own: Tensors) -> Any:
        """The outputs for the spans and then the steps, and the trust that is in them."""
        inputs = np.concatenate([spans] if steps is None else [spans, steps])
        inputs -= own["mean"]
        inputs /= own["deviation"]
        outputs, trust = _product(own["weight"], inputs) + own["bias"], np.ones(1, np.float32)
        if not self.scores:
            sketches = [unit_measures.sketch(inputs, own["signs"])] if "signs" in own else []
            return np.concatenate([outputs, *sketches], 1), trust[0]
        if isinstance(self.head, UnitsSettings) and self.head.novelty:
            halves = unit_measures.watched(inputs[1:3], len(self.taps), self.head.means)
            along_known = partial(_product, own["directions"])
            novel = unit_measures.novelty(halves[:1], halves[1:], along_known)
            trust = unit_measures.trust(novel, own["limits"])
        return (outputs[:, 1] - outputs[:, 0]) * trust, trust[0]


def _product(matrix: NDArray[Any], rows: NDArray[Any]) -> Any:
    """`rows @ matrix.T`, without starting threads beside the encoder's."""
    return np.vecdot(matrix[:, None], rows).T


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
