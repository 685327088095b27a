"""The record that `detect` gives, and how it follows from an analysis."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from earwitness.inference.engine import Analysis
from earwitness.models.config import DetectorConfig
from earwitness.models.detector_scores import combined, recording_score, window_scores
from earwitness.runtime.passes import member_name

Verdict = Literal["bonafide", "spoof", "uncertain", "no_speech", "error"]
VERDICTS: dict[str, Verdict] = {"accept": "bonafide", "reject": "spoof", "uncertain": "uncertain"}
DECIMALS = 6


@dataclass(frozen=True)
class WindowScore:
    start: float
    end: float
    score: float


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
    """How much of the recording the windows hold."""
    truncated: bool = False
    """The file ends early, and was scored as far as it goes."""
    damaged_packets: int = 0
    """Stretches that could not be decoded, and were left out."""
    model: str
    windows: tuple[WindowScore, ...] = ()
    error: str | None = None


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
    )
    members = {member_name(n): member for n, member in enumerate(detector.members)}
    if analysis.error or not members.keys() <= analysis.readings.keys():
        return unscored

    # The timeline is that of the member with the most windows; the others are read off at them.
    finest = max(members, key=lambda name: len(analysis.spans[name]))
    spans, readings = analysis.spans[finest], [analysis.readings[name] for name in members]
    timelines = [
        np.interp(
            spans.mean(1),
            analysis.spans[name].mean(1),
            window_scores(member, found.outputs, found.quality.astype(np.float64)),
        )
        for (name, member), found in zip(members.items(), readings, strict=True)
    ]
    score = recording_score(detector, readings)
    log_odds = math.log(prior / (1 - prior)) - score
    return replace(
        unscored,
        verdict=VERDICTS[detector.calibration.decide(score)],
        score=round(score, DECIMALS),
        spoof_probability=round((1 + math.tanh(log_odds / 2)) / 2, DECIMALS),
        speech_seconds=round(
            min(float(analysis.readings[finest].seconds.sum()), analysis.seconds), 3
        ),
        windows=tuple(
            WindowScore(round(start, 3), round(end, 3), round(value, DECIMALS))
            for (start, end), value in zip(
                spans.tolist(), combined(detector, timelines).tolist(), strict=True
            )
        ),
    )
