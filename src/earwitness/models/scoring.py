"""From what a network says of each window to one score or embedding for a recording."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.evaluation.calibration import Adjustment, Floats

MEASURES = ("seconds", "bandwidth_khz", "dynamics_db")
"""What `audio.quality` gives for a window."""


@dataclass(frozen=True)
class Readings:
    """One network on the windows of one recording."""

    outputs: NDArray[Any]
    """Raw scores `[windows]`, or embeddings `[windows, size]`."""
    quality: NDArray[Any]
    """`[windows, MEASURES]`."""

    @property
    def seconds(self) -> Floats:
        return np.asarray(self.quality[:, 0], np.float64)

    @property
    def measures(self) -> dict[str, NDArray[Any]]:
        return dict(zip(MEASURES, self.quality.T, strict=True))

    def window_scores(self, adjustment: Adjustment) -> Floats:
        return adjustment.apply(self.outputs, self.measures)

    def score(self, adjustment: Adjustment, splice_prior: float) -> float:
        """The windows' mean, mixed as likelihoods with the chance that just one is fake.

        That term is a mean of likelihood ratios, whose expectation for real speech is 1 at any
        length: a long recording does not get more chances to be accused.
        """
        scores, shares = self.window_scores(adjustment), self.seconds / self.seconds.sum()
        whole = float(shares @ scores)
        if not splice_prior:
            return whole
        spliced = np.logaddexp.reduce(np.log(splice_prior * shares) - scores)
        return -float(np.logaddexp(np.log1p(-splice_prior) - whole, spliced))

    def embedding(self) -> NDArray[np.float32]:
        return unit(self.seconds @ self.outputs)


def unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
