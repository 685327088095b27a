"""What one network says of each window of one recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

MEASURES = ("seconds", "bandwidth_khz", "dynamics_db")
"""What `networks.quality` gives for a window."""


class Reading(NamedTuple):
    """Of one window."""

    output: NDArray[Any]
    quality: NDArray[Any]
    steps: NDArray[Any] | None = None
    """The output for each short step alone, if the head can give it and voices are wanted."""
    trust: float = 1
    """By which a detector has shrunk its scores, for being unlike all that it was trained on."""


@dataclass(frozen=True)
class Readings:
    outputs: NDArray[Any]
    """Raw scores `[windows]`; those of each whole and its halves, `[windows, 3]`; or embeddings
    `[windows, size]`."""
    quality: NDArray[Any]
    """`[windows, MEASURES]`."""

    @classmethod
    def of(cls, windows: Sequence[Reading]) -> Self:
        return cls(np.array([w.output for w in windows]), np.array([w.quality for w in windows]))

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
