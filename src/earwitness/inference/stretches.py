"""Finds the stretches of a lane that sound synthetic, though their voice as a whole may not.

The more stretches a recording has, the lower the lowest of them scores by chance, so each score is
raised by what the length explains. A long recording thus gets no more chances to be accused.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earwitness.evaluation.ranking import Floats
from earwitness.inference.clustering import sums_of
from earwitness.inference.lanes import Lane, Mask, anchored
from earwitness.models.config import DetectorConfig
from earwitness.models.detector_scores import adjusted, combined, window_scores
from earwitness.models.readings import Readings, unit
from earwitness.runtime.passes import VOICES, member_name

LONG_SECONDS = 4
BRIEF_STEPS, FEWEST_AROUND = 4, 6
USUAL_SECONDS = 12  # of the recordings that `Stretches.allowance` is set for
CONTRAST_WEIGHT = 0.5  # a dip counts for more in speech that is otherwise clearly human
LONGEST_PAUSE_SECONDS = 1.5


class Stretch(NamedTuple):
    steps: slice
    score: float


def growth(detector: DetectorConfig) -> float:
    """What a calibrated score is raised by, for each factor of e in the number of chances."""
    return detector.stretches.growth * detector.calibration.scale if detector.stretches else 1


def scores_at(lane: Lane, detector: DetectorConfig, times: Floats, *, stepwise: bool) -> Floats:
    """Calibrated. A member with no score of its own for each of the times is read off at them."""
    timelines = []
    for number, member in enumerate(detector.members):
        places, windows = zip(*lane.windows[member_name(number)], strict=True)
        readings = Readings.of(windows)
        quality = readings.quality.astype(np.float64)
        if stepwise and windows[0].steps is not None:
            steps = list(map(anchored, windows))
            quality = quality.repeat(list(map(len, steps)), 0)
            timelines.append(adjusted(member, np.concatenate(steps), quality))
        else:
            middles = [place.runs.flat[[0, -1]].mean() for place in places]
            own = window_scores(member, readings.outputs, quality)
            timelines.append(np.interp(times, middles, own))
    return np.asarray(combined(detector, timelines))


def synthetic_stretches(
    lane: Lane, detector: DetectorConfig, settled: Mask, seconds: float
) -> Iterator[Stretch]:
    """Outside the `settled` steps, in a recording that has so many `seconds` of speech."""
    low = detector.calibration.reject_below
    size = max(1, round(LONG_SECONDS / float(np.median(lane.seconds))))
    if size > 1:  # a step beside a turn may hold some of it
        settled = np.convolve(settled, np.ones(3), "full")[1:-1] > 0
    if low is None or (~settled).sum() < min(2 * size, BRIEF_STEPS + FEWEST_AROUND):
        return
    scores = scores_at(lane, detector, lane.bounds.mean(1), stepwise=True)
    lowest, usual = np.full(len(scores), np.inf), scores[~settled].mean()

    def mark(found: Mask, values: Floats, steps: int) -> None:
        for start in np.flatnonzero(found & ~sliding_window_view(settled, steps).any(1)):
            np.minimum(part := lowest[start : start + steps], values[start], out=part)

    if (~settled).sum() >= 2 * size:
        means = sliding_window_view(scores, size).mean(1)
        chance = growth(detector) * math.log(max(1, seconds / LONG_SECONDS))
        mark(means + chance / 2 < low, means + chance, size)
    if detector.stretches and VOICES in lane.windows:
        means = sliding_window_view(scores, BRIEF_STEPS).mean(1)
        others = usual + (usual - means) * BRIEF_STEPS / ((~settled).sum() - BRIEF_STEPS)
        allowed = detector.stretches.allowance + detector.stretches.familiarity * _familiarity(lane)
        values = means - CONTRAST_WEIGHT * others + detector.calibration.scale * allowed
        values += growth(detector) * math.log(max(1, seconds / USUAL_SECONDS))
        mark((values < 0) & (means < 0), values, BRIEF_STEPS)

    marked = np.isfinite(lowest)
    paused = np.r_[False, lane.bounds[1:, 0] - lane.bounds[:-1, 1] > LONGEST_PAUSE_SECONDS]
    starts = np.flatnonzero(np.r_[True, np.diff(marked)] | paused)
    for start, end in zip(starts, [*starts[1:], len(marked)], strict=True):
        if marked[start] and (own := scores[start:end]).mean() < 0:
            first, after = _core(max((usual + own.mean()) / 2, 0) - own)
            yield Stretch(slice(start + first, start + after), float(lowest[start:end].min()))


def _familiarity(lane: Lane) -> Floats:
    """For each brief span, its highest cosine with a voice as that is heard outside the span."""
    spans = sliding_window_view(lane.vectors, BRIEF_STEPS, 0).sum(2)
    voices, counts = sums_of(lane.vectors, lane.owners), np.bincount(lane.owners)
    cosines = unit(spans) @ unit(voices).T
    rows, owners = np.arange(len(spans)), lane.owners[BRIEF_STEPS // 2 :][: len(spans)]
    cosines[rows, owners] = np.vecdot(unit(spans), unit(voices[owners] - spans))
    cosines[rows, owners] *= counts[owners] >= BRIEF_STEPS + FEWEST_AROUND
    return np.asarray(cosines.max(1), np.float64)


def _core(gains: Floats) -> tuple[int, int]:
    """The bounds of the run with the highest sum."""
    sums = np.r_[0, gains.cumsum()]
    after = int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax()) + 1
    return int(sums[:after].argmin()), after
