"""The record that `verify` gives: is it the same speaker, and is it a human at all?"""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from earwitness.inference.comparing import Comparer
from earwitness.inference.detection import DECIMALS, Detection, Turn
from earwitness.inference.detection import Verdict as VoiceVerdict
from earwitness.inference.judging import Hearing
from earwitness.inference.known import KnownSample, Person, person_in
from earwitness.inference.matching import allowance
from earwitness.tables.vocabulary import KNOWN_SEPARATOR, UNSCORED

log = logging.getLogger("earwitness")
Verdict = Literal["same_speaker", "different_speaker", "spoof", "uncertain", "no_speech", "error"]


@dataclass(frozen=True, kw_only=True)
class Verification:
    known: str
    """Several are joined by `;`."""
    questioned: str
    """As it was given."""
    verdict: Verdict
    """Of the questioned voice that matches best."""
    score: float | None = None
    """The log likelihood ratio of the known person to either an impostor or a clone."""
    speaker_score: float | None = None
    """That one of the questioned voices is the known person's, against none."""
    bonafide_score: float | None = None
    """That the best match is human, against synthetic."""
    known_seconds: float
    """Of the known person's speech."""
    questioned_seconds: float
    """Of the best match's speech."""
    model: str
    """Its name, and a digest of its weights and calibration."""
    error: str | None = None
    """Why a side could not be read."""
    left_out: str | None = None
    """Known recordings that were not used, being the questioned one itself; joined by `;`."""
    unheard: str | None = None
    """What the questioned file holds that could not be heard. It is then never `same_speaker`."""
    voice: int | None = None
    """The number of the best match, as `detect` gives it."""
    voice_verdict: VoiceVerdict | None = None
    """Whether the best match is human."""
    imitated: bool = False
    """A synthetic voice sounds like the known person."""
    recording_verdict: VoiceVerdict | None = None
    """What `detect` says of the questioned recording as a whole."""
    known_unclear: str | None = None
    """Why no one voice could be taken as the known person's. Nothing is then compared."""
    known_synthetic: str | None = None
    """Known recordings that sound synthetic; joined by `;`."""
    turns: tuple[Turn, ...] = ()
    """When the best match speaks."""
    reasons: tuple[str, ...] = ()
    """What weakened the evidence for the best match."""
    recordings: tuple[Detection, ...] = ()
    """If details were asked for, `detect`'s record of each known recording, then the questioned."""


class _Claim(NamedTuple):
    person: Person
    samples: Sequence[KnownSample]
    left_out: str | None
    synthetic: str | None

    @property
    def is_void(self) -> bool:
        """There was speech, but none that may be compared."""
        known = self.person.embedding
        return known.vector is None and not known.error and bool(self.left_out or known.unclear)


def joint_verdict(speaker: str, detector: str) -> Verdict:
    """The same speaker is affirmed only of a voice that was also found to be human."""
    if detector == "spoof":
        return "spoof"
    if speaker == "reject":
        return "different_speaker"
    return "same_speaker" if (speaker, detector) == ("accept", "bonafide") else "uncertain"


def verifications(
    known: Mapping[str, Sequence[KnownSample]],
    questioned: Sequence[tuple[str, Hearing]],
    trials: Iterable[tuple[str, int]],
    compare: Comparer,
    *,
    details: bool = False,
    live: bool = False,
) -> Iterator[Verification]:
    """A record for each trial, which is a name in `known` and an index of `questioned`.

    The tracks of a `live` call are its sides; those of a file are versions of one recording.
    """
    claims, paired = _claims(known, questioned, trials, compare)
    if not live:
        _warn(claims)
    asked = [hearing.speaking() for _, hearing in questioned]
    starts = np.cumsum([len(claims), *map(len, asked)]).tolist()
    voices = [claim.person.embedding for claim in claims] + [e for own in asked for _, e in own]
    pairs = [(claim, row) for claim, n in paired for row in range(starts[n], starts[n + 1])]
    scores = iter(compare(voices, pairs).tolist())
    for number, n in paired:
        claim, own = claims[number], [next(scores) for _ in asked[n]]
        record = _record(claim, *questioned[n], own, compare, live)
        if details:
            heard = [*(sample.hearing for sample in claim.samples), questioned[n][1]]
            record = replace(record, recordings=tuple(one.detection for one in heard if one))
        yield record


def _claims(
    known: Mapping[str, Sequence[KnownSample]],
    questioned: Sequence[tuple[str, Hearing]],
    trials: Iterable[tuple[str, int]],
    compare: Comparer,
) -> tuple[list[_Claim], list[tuple[int, int]]]:
    """A voice always matches itself, so the questioned recording is no part of its known side."""
    claims, paired = list[_Claim](), []
    places: dict[tuple[str, tuple[KnownSample, ...]], int] = {}
    for name, asked in trials:
        same = tuple(one for one in known[name] if one.repeats(questioned[asked][1]))
        if (name, same) not in places:
            places[name, same] = len(claims)
            person = person_in(name, [one for one in known[name] if one not in same], "", compare)
            left_out, synthetic = _joined(one.path for one in same), _joined(person.synthetic)
            claims.append(_Claim(person, known[name], left_out, synthetic))
        paired.append((places[name, same], asked))
    return claims, paired


def _record(
    claim: _Claim,
    name: str,
    hearing: Hearing,
    scores: Sequence[float],
    compare: Comparer,
    live: bool,
) -> Verification:
    known, detection = claim.person.embedding, hearing.detection
    verdict: Verdict = "error" if known.error or detection.error else "no_speech"
    speaking = hearing.speaking()
    if claim.is_void:  # then the voice to speak of is the least human one
        speaking.sort(key=lambda one: one[0].score or 0)
        scores = [UNSCORED] * len(speaking)
    fakes = [
        (v, s)
        for (v, _), s in zip(speaking, scores, strict=True)
        if hearing.verdict_on(v) == "spoof"
    ]
    voice, embedding = speaking[scores.index(max(scores))] if speaking else (None, None)
    speaker_score = score = bonafide_score = human = None
    imitated = False
    if voice:
        own = (one.score for one in detection.findings if one.voice == voice.voice)
        bonafide_score, human = min([voice.score or 0, *own]), hearing.verdict_on(voice)
    if voice and human and bonafide_score is not None and not math.isnan(best := max(scores)):
        # Each voice is one more chance to match, which costs no more than it does in a search.
        mean = math.log(sum(math.exp(s - best) for s in scores) / len(scores))
        speaker_score = best + max(mean, -allowance(compare.speaker, len(scores)))
        score = round(math.log(2) - float(np.logaddexp(-speaker_score, -bonafide_score)), DECIMALS)
        decide = compare.speaker.calibration.decide
        decision = "uncertain" if claim.is_void else decide(speaker_score)
        likest = max((own for _, own in fakes), default=-math.inf)
        imitated = not claim.is_void and decide(likest) == "accept"
        tracks = {voice.track, *(fake.track for fake, _ in fakes)}
        if imitated or len(fakes) == len(speaking) or (len(tracks) > 1 and not live):
            verdict = "spoof"
        else:  # a synthetic voice that is not theirs, such as a menu's, says nothing of the others
            doubted = human == "spoof" or likest > 0 or bool(detection.unheard)
            verdict = joint_verdict(decision, "uncertain" if doubted else human)
    return Verification(
        known=known.path,
        questioned=name,
        verdict=verdict,
        score=score,
        speaker_score=speaker_score and round(speaker_score, DECIMALS),
        bonafide_score=bonafide_score,
        known_seconds=known.speech_seconds,
        questioned_seconds=embedding.speech_seconds if embedding else 0,
        model=detection.model,
        error=known.error or detection.error,
        left_out=claim.left_out,
        unheard=detection.unheard,
        voice=voice.voice if voice else None,
        voice_verdict=human,
        imitated=imitated,
        recording_verdict=detection.verdict,
        known_unclear=known.unclear,
        known_synthetic=claim.synthetic,
        turns=voice.turns if voice else (),
        reasons=voice.reasons if voice else (),
    )


def _joined(names: Iterable[str]) -> str | None:
    return KNOWN_SEPARATOR.join(dict.fromkeys(names)) or None


def _warn(claims: Sequence[_Claim]) -> None:
    remarks = {
        ": left out of the known side, being the questioned audio": [c.left_out for c in claims],
        ": given as known, but sounds synthetic": [claim.synthetic for claim in claims],
        "": [claim.person.embedding.unclear for claim in claims],
    }
    for remark, subjects in remarks.items():
        if names := list(dict.fromkeys(filter(None, subjects))):
            more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            log.warning("%s%s%s", names[0], more, remark)
