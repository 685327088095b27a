"""From scores to likelihood ratios, and from those to decisions with known error rates."""

import logging
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, model_validator

from earwitness.errors import DataError
from earwitness.evaluation.logistic import fit_logistic
from earwitness.settings import Settings

log = logging.getLogger("earwitness")
Floats = NDArray[np.float64]
SMALLEST_SLOPE = 1e-3
FEWEST_IN_GROUP = 100


class Targets(Settings):
    """The error rates at which the two thresholds are placed."""

    false_reject: float = Field(0.003, gt=0, lt=0.5)
    """Humans called `spoof`, or same-speaker pairs called `different_speaker`."""
    false_accept: float = Field(0.02, gt=0, lt=0.5)
    """Fakes called `bonafide`, or different-speaker pairs called `same_speaker`."""


SPEAKER_TARGETS = Targets(false_reject=0.01, false_accept=0.002)


class Rates(Settings):
    """What the thresholds did on the scores that they were fitted to. If those came in groups,
    each rate of error is the worst group's."""

    positives: int = Field(description="How many humans, or same-speaker pairs, were scored.")
    negatives: int = Field(description="How many fakes, or pairs of strangers.")
    false_reject: float = Field(description="The share of positives below the lower threshold.")
    true_accept: float = Field(description="The share of positives past the upper one.")
    false_accept: float = Field(description="The share of negatives past the upper one.")
    true_reject: float = Field(description="The share of negatives below the lower one.")


class Calibration(Settings):
    """The thresholds are on the calibrated score. Without them nothing is decided."""

    scale: PositiveFloat = Field(default=1, description="Of the raw score.")
    offset: float = Field(default=0, description="Added to that.")
    reject_below: float | None = Field(default=None, description="The lower threshold.")
    accept_above: float | None = Field(default=None, description="The upper threshold.")
    rates: Rates | None = Field(default=None, description="What was measured at the thresholds.")

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> Self:
        low, high = self.reject_below, self.accept_above
        if low is not None and high is not None and low > high:
            raise ValueError("reject_below is above accept_above")
        return self

    @property
    def thresholds(self) -> tuple[float | None, float | None]:
        return self.reject_below, self.accept_above

    def apply(self, scores: ArrayLike) -> Floats:
        return np.asarray(self.formula(np.asarray(scores, np.float64)))

    def formula(self, scores: Any) -> Any:
        """On arrays or tensors."""
        return self.scale * scores + self.offset

    def decide(self, calibrated: float) -> Literal["accept", "reject", "uncertain"]:
        if self.reject_below is not None and calibrated < self.reject_below:
            return "reject"
        if self.accept_above is not None and calibrated >= self.accept_above:
            return "accept"
        return "uncertain"

    def then(self, later: "Calibration") -> "Calibration":
        """One calibration that does what `later` does to this one's output."""
        update = {"scale": self.scale * later.scale, "offset": float(later.apply(self.offset))}
        return later.model_copy(update=update)


def fit_calibration(
    scores: ArrayLike,
    positive: ArrayLike,
    targets: Targets,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Calibration:
    """Likelihood ratios by logistic regression, then `with_thresholds`. Never flips a sign."""
    scores = np.asarray(scores, np.float64)
    (scale,), offset = fit_logistic(scores, positive, weights=weights)
    if scale <= 0:
        log.warning("the scores do not rise with the positive class; calibrated, they say nothing")
        scale = SMALLEST_SLOPE / (scores.std() or 1)
        offset = -scale * scores.mean()
    return with_thresholds(
        Calibration(scale=float(scale), offset=float(offset)),
        scores,
        positive,
        targets,
        weights,
        groups,
    )


def with_thresholds(
    calibration: Calibration,
    scores: ArrayLike,
    positive: ArrayLike,
    targets: Targets,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Calibration:
    """Place both thresholds on the calibrated `scores`. If they cross, their midpoint serves.

    The targets are met over all the trials, and in each of their `groups` that is not tiny.
    """
    ratios, positive = calibration.apply(scores), np.asarray(positive, bool)
    shares = np.ones(len(ratios)) if weights is None else np.asarray(weights, np.float64)
    if min(positive.sum(), (~positive).sum()) < 2:
        raise DataError("thresholds need at least two scores of each class")
    positives, negatives = _cases(positive, groups), _cases(~positive, groups)
    low = min(_lower_tail(ratios[own], shares[own], targets.false_reject) for own in positives)
    high = -min(_lower_tail(-ratios[own], shares[own], targets.false_accept) for own in negatives)
    high = float(np.nextafter(high, np.inf))
    if low > high:
        low = high = (low + high) / 2
    return _deciding(calibration, low, high, ratios, positive, shares, groups)


def held_back(
    fitted: Calibration,
    earlier: Sequence[float | None],
    targets: Targets,
    scores: ArrayLike,
    positive: ArrayLike,
    clips: Sequence[int] | None = None,
) -> Calibration:
    """The few-clips rule: trials too few to show an error rate do not loosen its threshold.

    `earlier` are the lower and upper thresholds that stood, on `fitted`'s scale. `clips` counts
    the positive and the negative ones, if some were scored more than once.
    """
    low, high, positive = fitted.reject_below, fitted.accept_above, np.asarray(positive, bool)
    assert low is not None and high is not None
    positives, negatives = clips or (positive.sum(), (~positive).sum())
    if earlier[0] is not None and too_few(positives, targets.false_reject):
        low = min(low, earlier[0])
    if earlier[1] is not None and too_few(negatives, targets.false_accept):
        high = max(high, earlier[1])
    return _deciding(fitted, low, high, fitted.apply(scores), positive, np.ones(len(positive)))


def too_few(trials: int, rate: float) -> bool:
    return trials * rate < 1


def _deciding(
    calibration: Calibration,
    low: float,
    high: float,
    ratios: Floats,
    positive: NDArray[np.bool_],
    shares: Floats,
    groups: ArrayLike | None = None,
) -> Calibration:
    def share(members: NDArray[np.bool_], decided: NDArray[np.bool_]) -> float:
        return float(np.average(decided[members], weights=shares[members]))

    rates = Rates(
        positives=int(positive.sum()),
        negatives=int((~positive).sum()),
        false_reject=max(share(own, ratios < low) for own in _cases(positive, groups)),
        true_accept=share(positive, ratios >= high),
        false_accept=max(share(own, ratios >= high) for own in _cases(~positive, groups)),
        true_reject=share(~positive, ratios < low),
    )
    return calibration.model_copy(
        update={"reject_below": low, "accept_above": high, "rates": rates}
    )


def _cases(members: NDArray[np.bool_], groups: ArrayLike | None) -> list[NDArray[np.bool_]]:
    """All the `members`, then those of each group."""
    if groups is None:
        return [members]
    parts = (members & (np.asarray(groups) == group) for group in np.unique(groups))
    return [members, *(part for part in parts if part.sum() >= FEWEST_IN_GROUP)]


def _lower_tail(values: Floats, weights: Floats, rate: float) -> float:
    """The value that `rate` of them fall below. If they are too few to show it, a normal tail."""
    seen = float(np.quantile(values, rate, weights=weights, method="inverted_cdf"))
    if not too_few(len(values), rate):
        return seen
    return min(seen, float(values.mean() + values.std(ddof=1) * NormalDist().inv_cdf(rate)))


class Condition(Settings):
    """How one measure, held to the range that was seen, changes a score's slope and offset."""

    low: float
    high: float
    slope: float
    offset: float


class Adjustment(Settings):
    """Likelihood ratios that allow for conditions, such as duration (Mandasari et al., "Quality
    measure functions for calibration of speaker recognition systems")."""

    slope: float = 1
    offset: float = 0
    conditions: dict[str, Condition] = Field(default_factory=dict)

    def apply(self, scores: ArrayLike, measures: Mapping[str, ArrayLike]) -> Floats:
        values = {name: np.asarray(measures[name], np.float64) for name in self.conditions}
        return np.asarray(self.formula(np.asarray(scores, np.float64), values))

    def formula(self, scores: Any, measures: Mapping[str, Any]) -> Any:
        """On arrays or tensors."""
        slope, offset = 0 * scores + self.slope, self.offset
        for name, condition in self.conditions.items():
            value = measures[name].clip(condition.low, condition.high)
            slope, offset = slope + condition.slope * value, offset + condition.offset * value
        return slope.clip(min=SMALLEST_SLOPE) * scores + offset


def fit_adjustment(
    scores: ArrayLike,
    measures: Mapping[str, ArrayLike],
    positive: ArrayLike,
    weights: ArrayLike | None = None,
) -> Adjustment:
    """The classes are first matched in their conditions, so that none is evidence by itself."""
    scores, positive = np.asarray(scores, np.float64), np.asarray(positive, bool)
    values = np.column_stack([np.asarray(column, np.float64) for column in measures.values()])
    low, high = np.percentile(values, [1, 99], axis=0)
    values = values.clip(low, high)
    leaning, bias = fit_logistic(values, positive, weights=weights, l2=1e-3)
    other_class = 1 / (1 + np.exp(np.where(positive, 1, -1) * (values @ leaning + bias)))
    matched = other_class * (1 if weights is None else np.asarray(weights))
    inputs = np.column_stack([scores, values * scores[:, None], values])
    fitted, offset = fit_logistic(inputs, positive, weights=matched, l2=1e-4)
    slopes, offsets = np.split(fitted[1:], 2)
    conditions = {
        name: Condition(low=low[n], high=high[n], slope=slopes[n], offset=offsets[n])
        for n, name in enumerate(measures)
    }
    return Adjustment(slope=fitted[0], offset=offset, conditions=conditions)
