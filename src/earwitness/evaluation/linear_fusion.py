"""Linear fusion of several detectors' scores. Scores are [trials, systems] throughout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earwitness.errors import DataError, UsageError
from earwitness.evaluation.logistic import fit_logistic
from earwitness.evaluation.metrics import eer
from earwitness.evaluation.ranking import Floats

WEIGHT_GRID = (0.0, 0.5, 1.0, 1.5, 2.0)


@dataclass(frozen=True)
class LinearFusion:
    coefficients: tuple[float, ...]
    offset: float

    def __call__(self, scores: ArrayLike) -> Floats:
        """A trial that any system left unscored (NaN) stays so."""
        return np.asarray(np.asarray(scores, np.float64) @ self.coefficients + self.offset)


def znorm_fusion(reference: Floats, weights: ArrayLike) -> LinearFusion:
    """The weighted mean of z-scores (arXiv 2610.08844), by the statistics of `reference`."""
    shares = np.asarray(weights, np.float64)
    if shares.shape != reference.shape[1:]:
        raise UsageError(f"{reference.shape[1]} systems need as many weights, not {shares.size}")
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
        raise UsageError("weights must be finite, not negative, and not all zero")
    refuse_constant(reference)
    coefficients = shares / shares.sum() / reference.std(axis=0)
    return LinearFusion(tuple(coefficients.tolist()), -float(coefficients @ reference.mean(axis=0)))


def logistic_fusion(scores: Floats, positive: NDArray[np.bool_]) -> LinearFusion:
    """Weights by logistic regression; the fused score is a log likelihood ratio."""
    coefficients, offset = fit_logistic(scores, positive)
    return LinearFusion(tuple(coefficients.tolist()), offset)


def calibrated(fusion: LinearFusion, scores: Floats, positive: NDArray[np.bool_]) -> LinearFusion:
    """The same ranking of trials, scaled and shifted into log likelihood ratios."""
    (scale,), shift = fit_logistic(fusion(scores)[:, None], positive)
    if scale <= 0:
        raise DataError("the fused scores are higher for spoofs; higher must mean bona fide")
    coefficients = tuple(float(scale * each) for each in fusion.coefficients)
    return LinearFusion(coefficients, float(scale * fusion.offset + shift))


def search_weights(scores: Floats, positive: NDArray[np.bool_]) -> list[float]:
    """Z-norm weights from a coarse grid, changed one at a time while the EER falls."""

    def error(weights: list[float]) -> float:
        fused = znorm_fusion(scores, weights)(scores)
        return eer(fused[positive], fused[~positive])

    best = [1.0] * scores.shape[1]
    lowest = error(best)
    while True:
        moves = ([*best[:i], w, *best[i + 1 :]] for i in range(len(best)) for w in WEIGHT_GRID)
        found, move = min((error(move), move) for move in moves if any(move) and move != best)
        if found >= lowest:
            return best
        lowest, best = found, move


def correlations(scores: Floats, positive: NDArray[np.bool_] | None = None) -> Floats:
    """Pearson's r between systems. With labels, each class's mean is removed first: any two good
    detectors agree on the class, and it is the rest of their scores that fusion can average out."""
    centred = scores - scores.mean(axis=0)
    for members in () if positive is None else (positive, ~positive):
        centred[members] -= centred[members].mean(axis=0)
    norms = np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    return np.asarray((centred / norms).T @ (centred / norms))


def refuse_constant(scores: Floats) -> None:
    if not len(scores):
        raise DataError("no trial has a score from every system")
    if len(flat := np.flatnonzero(np.ptp(scores, axis=0) == 0)):
        raise DataError(f"the scores of system {flat[0] + 1} are all equal, and have no z-scores")
