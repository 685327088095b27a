"""What one network says of each window of one recording."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MEASURES = ("seconds", "bandwidth_khz", "dynamics_db")
"""What `networks.quality` gives for a window."""


@dataclass(frozen=True)
class Readings:
    outputs: NDArray[Any]
    """Raw scores `[windows]`; those of each whole and its halves, `[windows, 3]`; or embeddings
    `[windows, size]`."""
    quality: NDArray[Any]
    """`[windows, MEASURES]`."""

    @property
    def seconds(self) -> NDArray[np.float64]:
        return np.asarray(self.quality[:, 0], np.float64)

    @property
    def raw_scores(self) -> NDArray[Any]:
        """A detector's, of each whole window."""
        return self.outputs if self.outputs.ndim == 1 else self.outputs[:, 0]

    def embedding(self) -> NDArray[np.float32]:
        return unit(self.seconds @ self.outputs)


def unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
