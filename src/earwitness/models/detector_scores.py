"""The detector's formula, from its members' readings to a recording's score.

`arrays` is NumPy, or PyTorch for an export.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from earwitness.models.config import DetectorConfig, Member
from earwitness.models.readings import MEASURES, Readings

SHORTEST_HALVED_SECONDS = 3
SHORT_SECONDS = 6  # the longest window of the default model


def recording_score(detector: DetectorConfig, readings: Sequence[Readings]) -> float:
    """From each member's readings."""
    return float(combined(detector, list(map(member_score, detector.members, readings))))


def combined(detector: DetectorConfig, scores: Sequence[Any]) -> Any:
    weighted = (member.weight * own for member, own in zip(detector.members, scores, strict=True))
    return detector.calibration.formula(sum(weighted))


def member_score(member: Member, readings: Readings) -> float:
    """The windows' mean, mixed as likelihoods with the chance that just one part is fake.

    That term is a mean of likelihood ratios, whose expectation for real speech is 1 at any
    length: a long recording does not get more chances to be accused.
    """
    whole, partly = _ratios(member, readings.outputs, readings.quality.astype(np.float64), np)
    shares = readings.seconds / readings.seconds.sum()
    spliced = -np.logaddexp.reduce(np.log(shares) - partly)
    gain = 1 + member.long_gain * max(0, 1 - SHORT_SECONDS / readings.seconds.sum())
    return float(gain * _mixture(shares @ whole, spliced, member.splice_prior, np))


def window_scores(member: Member, outputs: Any, quality: Any, arrays: Any = np) -> Any:
    """Each window's `member_score`, as if it were the recording."""
    return _mixture(*_ratios(member, outputs, quality, arrays), member.splice_prior, arrays)


def adjusted(member: Member, raw: Any, quality: Any) -> Any:
    return member.adjustment.formula(raw, {name: quality[:, n] for n, name in enumerate(MEASURES)})


def _ratios(member: Member, raw: Any, quality: Any, arrays: Any) -> tuple[Any, Any]:
    """For each window, the log likelihood ratios of human to all fake, and to fake in a part."""
    if raw.ndim == 1:
        return (whole := adjusted(member, raw, quality)), whole
    whole, seconds = adjusted(member, raw[:, 0], quality), quality[:, 0]
    halved = arrays.concatenate([quality[:, :1] / 2, quality[:, 1:]], 1)
    halves = (adjusted(member, raw[:, n], halved) for n in (1, 2))
    either = math.log(2) - arrays.logaddexp(*(-half for half in halves))
    return whole, arrays.where(seconds > SHORTEST_HALVED_SECONDS, either, whole)


def _mixture(whole: Any, partly: Any, splice_prior: float, arrays: Any) -> Any:
    if not splice_prior:
        return whole
    return -arrays.logaddexp(math.log1p(-splice_prior) - whole, math.log(splice_prior) - partly)
