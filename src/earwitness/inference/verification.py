"""The record that `verify` gives: is it the same speaker, and is it a human at all?"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from earwitness.errors import ModelError
from earwitness.inference.detection import DECIMALS, Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.outline import Outline
from earwitness.models.config import SpeakerConfig
from earwitness.models.readings import unit
from earwitness.models.speaker_scores import pair_scores
from earwitness.tables.vocabulary import KNOWN_SEPARATOR, UNSCORED

log = logging.getLogger("earwitness")
SAME_COSINE = 0.999  # of one recording, embedded twice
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
    left_out: str | None = None
    """Known recordings that were not used, being the questioned one itself; joined by `;`."""
    unheard: str | None = None
    """What the questioned file holds that could not be heard. It is then never `same_speaker`."""


@dataclass(frozen=True)
class Side:
    """A voice in a trial. A questioned one has been through the detector."""

    name: str
    embedding: Embedding
    detection: Detection | None = None
    outline: Outline | None = None
    """None for a saved embedding."""
    left_out: str | None = None
    is_empty: bool = False
    """Nothing but the questioned recording was known."""

    def repeats(self, questioned: "Side") -> bool:
        ours, theirs = self.embedding, questioned.embedding
        if ours.vector is None or theirs.vector is None:
            return False
        if self.outline and questioned.outline:
            return self.outline.matches(questioned.outline)
        if ours.speech_seconds != theirs.speech_seconds or len(ours.vector) != len(theirs.vector):
            return False
        return float(ours.vector @ theirs.vector) > SAME_COSINE


def paired(
    known: Mapping[str, Sequence[Side]],
    questioned: Sequence[Side],
    trials: Iterable[tuple[str, int]],
) -> tuple[list[Side], NDArray[np.intp]]:
    """The sides, and two indices into them for each trial: a name and an index of `questioned`.

    A voice always matches itself, so the questioned recording is no part of its known side.
    """
    sides, pairs = list(questioned), []
    places: dict[tuple[str, tuple[int, ...]], int] = {}
    for name, asked in trials:
        parts = known[name]
        same = tuple(n for n, part in enumerate(parts) if part.repeats(questioned[asked]))
        if (name, same) not in places:
            places[name, same] = len(sides)
            sides.append(_without(name, parts, same))
        pairs.append((places[name, same], asked))
    if names := list(dict.fromkeys(side.left_out for side in sides if side.left_out)):
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        log.warning("%s%s: left out of the known side, being the questioned audio", names[0], more)
    return sides, np.array(pairs, np.intp).reshape(-1, 2)


def _without(name: str, parts: Sequence[Side], same: Sequence[int]) -> Side:
    rest = [part.embedding for n, part in enumerate(parts) if n not in same]
    voice = pooled(name, rest) if rest else Embedding(path=name, id=name, head="")
    left_out = KNOWN_SEPARATOR.join(parts[n].embedding.path for n in same) or None
    is_empty = bool(same) and voice.vector is None and not voice.error
    return Side(name, voice, left_out=left_out, is_empty=is_empty)


def pooled(name: str, embeddings: Sequence[Embedding]) -> Embedding:
    """One voice from several recordings, each counting for its seconds of speech."""
    error = next((one.error for one in embeddings if one.error), None)
    _require_one_size(embeddings)
    parts = [one.speech_seconds * one.vector for one in embeddings if one.vector is not None]
    return Embedding(
        path=name,
        id=name,
        vector=unit(np.sum(parts, 0)) if parts and not error else None,
        speech_seconds=round(sum(one.speech_seconds for one in embeddings), 3),
        head=embeddings[0].head,
        error=error,
    )


def _require_one_size(embeddings: Sequence[Embedding]) -> None:
    sizes = {len(one.vector): one.path for one in embeddings if one.vector is not None}
    if len(sizes) > 1:
        found = ", ".join(f"{size} for {path}" for size, path in sizes.items())
        raise ModelError(f"the embeddings differ in size: {found}")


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
    voices = [side.embedding for side in sides]
    _require_one_size(voices)
    seconds = [voice.speech_seconds for voice in voices]
    speaker_scores = pair_scores(speaker, cohort, [v.vector for v in voices], seconds, pairs)
    is_empty = np.array([side.is_empty for side in sides], bool)[pairs[:, 0]]
    speaker_scores = np.where(is_empty, UNSCORED, speaker_scores)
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
            decision = "uncertain" if known.is_empty else speaker.calibration.decide(speaker_score)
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
            left_out=known.left_out,
            unheard=questioned.detection.unheard,
        )
