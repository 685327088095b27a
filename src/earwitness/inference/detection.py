"""The record that `detect` gives, and how it follows from an analysis."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from earwitness.inference.engine import Analysis
from earwitness.models.config import DetectorConfig
from earwitness.models.detector_scores import combined, recording_score, window_scores
from earwitness.models.readings import Readings
from earwitness.runtime.passes import member_name

Verdict = Literal["bonafide", "spoof", "uncertain", "no_speech", "error"]
VERDICTS: dict[str, Verdict] = {"accept": "bonafide", "reject": "spoof", "uncertain": "uncertain"}
DECIMALS = 6


@dataclass(frozen=True)
class WindowScore:
    start: float
    end: float
    score: float
    track: int = 1


@dataclass(frozen=True, kw_only=True)
class Detection:
    path: str
    id: str
    """A manifest's id for the clip; otherwise the path."""
    channel: int | None = None
    """From 1; `None` when the channels were mixed."""
    verdict: Verdict
    score: float | None = None
    """The natural-log likelihood ratio of human to synthetic; `None` when nothing was scored."""
    spoof_probability: float | None = None
    prior: float
    """The chance of a fake, before listening, that `spoof_probability` assumes."""
    seconds: float
    speech_seconds: float = 0
    """How much of the recording, or of its `track`, the windows hold."""
    truncated: bool = False
    """The file ends early, and was scored as far as it goes."""
    damaged_packets: int = 0
    """Stretches that could not be decoded, and were left out."""
    model: str
    windows: tuple[WindowScore, ...] = ()
    error: str | None = None
    track: int | None = None
    """The audio track that `score` is of, from 1: the chosen one, or else the least human."""
    tracks: int = 0
    """How many audio tracks the file has."""
    unheard: str | None = None
    """What the file holds that could not be heard. The verdict is then never `bonafide`."""


def detection(analysis: Analysis, detector: DetectorConfig, model: str, prior: float) -> Detection:
    unscored = Detection(
        path=analysis.input.path,
        id=analysis.input.id,
        channel=analysis.input.channel,
        verdict="error" if analysis.error else "no_speech",
        prior=prior,
        seconds=round(analysis.seconds, 3),
        truncated=analysis.truncated,
        damaged_packets=analysis.damaged_packets,
        model=model,
        error=analysis.error,
        tracks=analysis.tracks,
        unheard=analysis.unheard,
    )
    names = [member_name(n) for n in range(len(detector.members))]
    if analysis.error or not set(names) <= analysis.readings.keys():
        return unscored
    numbers = set.intersection(*(set(analysis.spans[name][:, 2].tolist()) for name in names))
    tracks = [_scored(analysis, detector, names, int(number)) for number in sorted(numbers)]
    if not tracks:
        return unscored
    worst = min(tracks, key=lambda track: track.score)
    verdict = VERDICTS[detector.calibration.decide(worst.score)]
    log_odds = math.log(prior / (1 - prior)) - worst.score
    return replace(
        unscored,
        verdict="uncertain" if verdict == "bonafide" and analysis.unheard else verdict,
        score=round(worst.score, DECIMALS),
        spoof_probability=round((1 + math.tanh(log_odds / 2)) / 2, DECIMALS),
        speech_seconds=round(min(worst.speech_seconds, analysis.seconds), 3),
        windows=tuple(window for track in tracks for window in track.windows),
        track=worst.windows[0].track,
    )


class _TrackScore(NamedTuple):
    score: float
    speech_seconds: float
    windows: list[WindowScore]


def _scored(
    analysis: Analysis, detector: DetectorConfig, names: list[str], track: int
) -> _TrackScore:
    """A track alone, so that a long human one cannot outweigh a fake beside it."""
    spans, readings = [], []
    for name in names:
        own, found = analysis.spans[name][:, 2] == track, analysis.readings[name]
        spans.append(analysis.spans[name][own, :2])
        readings.append(Readings(found.outputs[own], found.quality[own]))
    # The timeline is that of the member with the most windows; the others are read off at them.
    finest = max(range(len(names)), key=lambda n: len(spans[n]))
    timelines = [
        np.interp(
            spans[finest].mean(1),
            times.mean(1),
            window_scores(member, found.outputs, found.quality.astype(np.float64)),
        )
        for member, times, found in zip(detector.members, spans, readings, strict=True)
    ]
    scores = zip(spans[finest].tolist(), combined(detector, timelines).tolist(), strict=True)
    return _TrackScore(
        recording_score(detector, readings),
        float(readings[finest].seconds.sum()),
        [WindowScore(round(a, 3), round(b, 3), round(s, DECIMALS), track) for (a, b), s in scores],
    )
