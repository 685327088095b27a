"""The record that `verify` gives: is it the same speaker, and is it a human at all?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from earwitness.errors import ModelError
from earwitness.inference.detection import DECIMALS, Detection
from earwitness.inference.embeddings import Embedding
from earwitness.models.comparison import compare, pair_measures
from earwitness.models.config import SpeakerConfig
from earwitness.models.scoring import unit

Verdict = Literal["same_speaker", "different_speaker", "spoof", "uncertain", "no_speech", "error"]


@dataclass(frozen=True, kw_only=True)
class Verification:
    known: str
    """Several are joined by `;`."""
    questioned: str
    verdict: Verdict
    score: float | None = None
    """The log likelihood ratio of the known person to either an impostor or a clone."""
    speaker_score: float | None = None
    bonafide_score: float | None = None
    """Of the questioned recording."""
    known_seconds: float
    questioned_seconds: float
    """Of speech."""
    model: str
    error: str | None = None


@dataclass(frozen=True)
class Side:
    """A voice in a trial. A questioned one has been through the detector."""

    name: str
    embedding: Embedding
    detection: Detection | None = None


def pooled(name: str, embeddings: Sequence[Embedding]) -> Embedding:
    """One voice from several recordings, each counting for its seconds of speech."""
    error = next((one.error for one in embeddings if one.error), None)
    seconds = [one.speech_seconds for one in embeddings if one.vector is not None]
    return Embedding(
        path=name,
        id=name,
        vector=unit(seconds @ _vectors(embeddings)) if seconds and not error else None,
        speech_seconds=round(sum(one.speech_seconds for one in embeddings), 3),
        head=embeddings[0].head,
        error=error,
    )


def _vectors(embeddings: Sequence[Embedding]) -> NDArray[np.float32]:
    """Of those that have one."""
    sizes = {len(one.vector): one.path for one in embeddings if one.vector is not None}
    if len(sizes) > 1:
        found = ", ".join(f"{size} for {path}" for size, path in sizes.items())
        raise ModelError(f"the embeddings differ in size: {found}")
    return np.array([one.vector for one in embeddings if one.vector is not None])


def joint_verdict(speaker: str, detector: str) -> Verdict:
    """The same speaker is affirmed only of a voice that was also found to be human."""
    if detector == "spoof":
        return "spoof"
    if speaker == "reject":
        return "different_speaker"
    return "same_speaker" if (speaker, detector) == ("accept", "bonafide") else "uncertain"


def verifications(
    sides: Sequence[Side],
    pairs: NDArray[np.intp],
    speaker: SpeakerConfig,
    cohort: NDArray[Any] | None,
    model: str,
) -> Iterator[Verification]:
    """A record for each pair of indices into `sides`, the known one first."""
    speaker_scores = _speaker_scores([side.embedding for side in sides], pairs, speaker, cohort)
    detected = [side.detection.score if side.detection else None for side in sides]
    bonafide_scores = np.array(detected, float)[pairs[:, 1]]
    # An impostor and a clone are taken to be equally likely.
    with np.errstate(invalid="ignore"):
        joint_scores = np.log(2) - np.logaddexp(-speaker_scores, -bonafide_scores)
    scores = np.column_stack([speaker_scores, joint_scores])
    rounded = np.ma.masked_invalid(scores.round(DECIMALS)).tolist()  # NaN becomes None
    for (first, second), (speaker_score, score) in zip(pairs.tolist(), rounded, strict=True):
        known, questioned = sides[first], sides[second]
        assert questioned.detection
        error = known.embedding.error or questioned.embedding.error
        verdict: Verdict = "error" if error else "no_speech"
        if score is not None:
            decision = speaker.calibration.decide(speaker_score)
            verdict = joint_verdict(decision, questioned.detection.verdict)
        yield Verification(
            known=known.name,
            questioned=questioned.name,
            verdict=verdict,
            score=score,
            speaker_score=speaker_score,
            bonafide_score=questioned.detection.score,
            known_seconds=known.embedding.speech_seconds,
            questioned_seconds=questioned.embedding.speech_seconds,
            model=model,
            error=error,
        )


def _speaker_scores(
    embeddings: Sequence[Embedding],
    pairs: NDArray[np.intp],
    speaker: SpeakerConfig,
    cohort: NDArray[Any] | None,
) -> NDArray[np.float64]:
    """NaN where a side has no vector."""
    heard = np.array([one.vector is not None for one in embeddings])
    scores, usable = np.full(len(pairs), np.nan), heard[pairs].all(1)
    if usable.any():
        vectors = _vectors(embeddings)
        seconds = np.array([one.speech_seconds for one in embeddings])
        raw = compare(vectors, (heard.cumsum() - 1)[pairs[usable]], cohort, speaker.cohort_top)
        adjusted = speaker.adjustment.apply(raw, pair_measures(seconds, pairs[usable]))
        scores[usable] = speaker.calibration.apply(adjusted)
    return scores
