"""The Cross-Lingual Transfer Matrix (arXiv 2603.08231), its diagnostics and dynamic interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earwitness.evaluation.ranking import Floats

SMALLEST_SELF_GAIN = 1e-9
CLEAR_ERRORS = 2
ROW_VARIANCE_SHARE = 0.8
CURVE_POINTS, SMOOTHING_POINTS = 200, 5


@dataclass(frozen=True)
class Transfer:
    matrix: Floats
    """`[target, donor]`: the donor's gain over the target's own. NaN where that is zero."""
    errors: Floats
    """Standard errors; NaN after a single run, or a single draw."""
    self_gain: Floats
    self_gain_errors: Floats
    doubtful: NDArray[np.bool_]
    """Rows whose self-gain is not clearly positive, so that even their signs mean nothing."""


def transfer(baseline: ArrayLike, added: ArrayLike, draws: ArrayLike | None = None) -> Transfer:
    """From performance with N clips of the target, `[runs, target]`, and with N more of a donor,
    `[runs, target, donor]`. `draws` says which runs share their training data;
    errors are then over the draws' means."""
    before, after = np.asarray(baseline, np.float64), np.asarray(added, np.float64)
    if draws is not None:  # seeds on one draw of data are not independent evidence
        shared = np.unique(draws)[:, None] == np.asarray(draws)
        before, after = (
            np.array([runs[own].mean(0) for own in shared]) for runs in (before, after)
        )
    gains = after.mean(0) - before.mean(0)[:, None]
    self_gain = np.diag(gains)
    own = np.where(np.abs(self_gain) < SMALLEST_SELF_GAIN, np.nan, self_gain)[:, None]
    v_after, v_before = _variance_of_mean(after), _variance_of_mean(before)[:, None]
    v_own = np.diag(v_after)[:, None] + v_before
    variance = (v_after + v_before) / own**2 + gains**2 * v_own / own**4
    variance -= 2 * gains * v_before / own**3
    np.fill_diagonal(variance, 0 * np.diag(variance))  # a gain over itself is exactly 1
    errors = np.sqrt(v_own[:, 0])
    if draws is not None:  # the paired differences may vary more still
        each = np.diagonal(after, axis1=1, axis2=2) - before
        errors = np.fmax(errors, np.sqrt(_variance_of_mean(each)))
    clear = (self_gain > CLEAR_ERRORS * errors) & (self_gain >= SMALLEST_SELF_GAIN)
    return Transfer(gains / own, np.sqrt(np.maximum(variance, 0)), self_gain, errors, ~clear)


def _variance_of_mean(runs: Floats) -> Floats:
    if len(runs) < 2:
        return np.full(runs.shape[1:], np.nan)
    return np.asarray(runs.var(0, ddof=1) / len(runs))


def diagnostics(matrix: ArrayLike, families: Sequence[str] | None = None) -> dict[str, float]:
    """NaN for one that is undefined. A language whose family is "" is alone in it."""
    values = np.asarray(matrix, np.float64)
    size = len(values)
    off, upper = ~np.eye(size, dtype=bool), np.triu_indices(size, 1)
    defined = bool(np.isfinite(values).all())
    if not defined:
        values = np.eye(size)
    rows, positive = values / np.linalg.norm(values, axis=1, keepdims=True), positive_part(values)
    kin = np.array(families or [""] * size)
    related = (kin[:, None] == kin) & (kin != "")
    spread = np.linalg.svd(values - values.mean(0), compute_uv=False) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.sort(positive[off]) / positive.sum()
        ranks = 2 * np.arange(len(shares)) + 1 - len(shares)
        found = {
            "rfd1": np.linalg.norm(values - 1) / size,
            "asym_rel": np.linalg.norm(values - values.T) / np.linalg.norm(values),
            "cos_rows": (rows @ rows.T)[off].mean(),
            "prop_positive": (values[off] > 0).mean(),
            "prop_negative": (values[off] < 0).mean(),
            "prop_above_1": (values[off] > 1).mean(),
            "reciprocity": ((values > 0) & (values.T > 0))[upper].mean(),
            "intra_family": positive[related].sum() / positive.sum() if any(kin) else np.nan,
            "spectral_radius": np.abs(np.linalg.eigvals(values)).max(),
            "condition_number": np.linalg.cond(values),
            "components": 1 + (spread.cumsum() < ROW_VARIANCE_SHARE * spread.sum()).sum(),
            "entropy": shares @ np.log(1 / np.where(shares > 0, shares, 1)),
            "gini": ranks @ shares / len(shares),
        }
    return {name: float(value) if defined else np.nan for name, value in found.items()}


def positive_part(matrix: Floats) -> Floats:
    """Without the diagonal. Its row sums are what languages receive; its column sums, donate."""
    return np.maximum(matrix, 0) * (1 - np.eye(len(matrix)))


def interval_index(small: ArrayLike, large: ArrayLike) -> float:
    """How clearly performance rises from N clips to 2N, given the runs at each. 1 is enough."""
    small, large = np.asarray(small, np.float64), np.asarray(large, np.float64)
    gain = float(large.mean() - small.mean())
    noise = np.sqrt(small.var(ddof=1) + large.var(ddof=1)) if len(small) > 1 else 0
    return max(0.0, gain / float(max(0.05 * small.mean(), 1.3 * noise, 0.05 * np.log(2))))


def dynamic_interval(sizes: Sequence[int], medians: ArrayLike) -> int | None:
    """The N to use, from the median index over languages at each N; `None` if none qualifies."""
    counts, indices = np.asarray(sizes), np.asarray(medians, np.float64)
    low, high = np.percentile(indices, [25, 75])
    kept = indices <= high + 1.5 * (high - low)
    counts, indices = counts[kept], indices[kept]
    places = np.linspace(np.log10(counts[0]), np.log10(counts[-1]), CURVE_POINTS)
    reach = 4 * SMOOTHING_POINTS
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / SMOOTHING_POINTS) ** 2)
    curve = np.pad(np.interp(places, np.log10(counts), indices), reach, "symmetric")
    peak = places[np.convolve(curve, kernel, "valid").argmax()]
    distances = np.where(indices >= 1, np.abs(np.log10(counts) - peak), np.inf)
    return int(counts[distances.argmin()]) if (indices >= 1).any() else None
