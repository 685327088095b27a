"""From what a network says of each window to one score or embedding for a recording."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.evaluation.calibration import Adjustment, Floats

MEASURES = ("seconds", "bandwidth_khz", "dynamics_db")
"""What `audio.quality` gives for a window."""
SHORTEST_HALVED_SECONDS = 3


@dataclass(frozen=True)
class Readings:
    """One network on the windows of one recording."""

    outputs: NDArray[Any]
    """Raw scores `[windows]`; those of each whole and its halves, `[windows, 3]`; or embeddings
    `[windows, size]`."""
    quality: NDArray[Any]
    """`[windows, MEASURES]`."""

    @property
    def seconds(self) -> Floats:
        return np.asarray(self.quality[:, 0], np.float64)

    def window_scores(self, adjustment: Adjustment, splice_prior: float) -> Floats:
        """Each window's score as if it were the recording."""
        return np.asarray(mixture(*self._ratios(adjustment), splice_prior))

    def score(self, adjustment: Adjustment, splice_prior: float) -> float:
        """The windows' mean, mixed as likelihoods with the chance that just one part is fake.

        That term is a mean of likelihood ratios, whose expectation for real speech is 1 at any
        length: a long recording does not get more chances to be accused.
        """
        (whole, partly), shares = self._ratios(adjustment), self.seconds / self.seconds.sum()
        spliced = -np.logaddexp.reduce(np.log(shares) - partly)
        return float(mixture(shares @ whole, spliced, splice_prior))

    def _ratios(self, adjustment: Adjustment) -> tuple[Any, Any]:
        return ratios(self.outputs.astype(np.float64), self.quality.astype(np.float64), adjustment)

    def embedding(self) -> NDArray[np.float32]:
        return unit(self.seconds @ self.outputs)


def ratios(raw: Any, quality: Any, adjustment: Adjustment, arrays: Any = np) -> tuple[Any, Any]:
    """For each window, the log likelihood ratios of human to all fake, and to fake in a part.

    `arrays` is NumPy, or PyTorch for an export.
    """
    measures = {name: quality[:, n] for n, name in enumerate(MEASURES)}
    if raw.ndim == 1:
        return (whole := adjustment.formula(raw, measures)), whole
    whole, seconds = adjustment.formula(raw[:, 0], measures), measures["seconds"]
    halves = (adjustment.formula(raw[:, n], measures | {"seconds": seconds / 2}) for n in (1, 2))
    either = math.log(2) - arrays.logaddexp(*(-half for half in halves))
    return whole, arrays.where(seconds > SHORTEST_HALVED_SECONDS, either, whole)


def mixture(whole: Any, partly: Any, splice_prior: float, arrays: Any = np) -> Any:
    if not splice_prior:
        return whole
    return -arrays.logaddexp(math.log1p(-splice_prior) - whole, math.log(splice_prior) - partly)


def unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
