"""Groups the voices of many recordings by who they are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from earwitness.errors import UsageError
from earwitness.inference.comparing import Comparer
from earwitness.inference.detection import Turn, Verdict
from earwitness.inference.embeddings import Embedding
from earwitness.inference.judging import Hearing
from earwitness.inference.matching import highest, threshold_among

GROUPS_TRIED, MEMBERS_TRIED = 4, 6


@dataclass(frozen=True, kw_only=True)
class Appearance:
    path: str
    """Of the recording, as it was given."""
    id: str
    """A manifest's id for the recording; otherwise the path."""
    voice: int
    """Its number there, as `detect` gives it."""
    verdict: Verdict
    """Whether it is human there."""
    speech_seconds: float
    """How much it says there."""
    turns: tuple[Turn, ...]
    """When it speaks there."""


@dataclass(frozen=True, kw_only=True)
class VoiceGroup:
    group: int
    """From 1. The voice that is in the most recordings comes first."""
    recordings: int
    """How many it is in."""
    voices: tuple[Appearance, ...]
    """In the order of the input."""


def link(hearings: Iterable[Hearing], compare: Comparer) -> list[VoiceGroup]:
    if compare.speaker.calibration.accept_above is None:
        raise UsageError("this model has no speaker threshold to link by; calibrate it first")
    heard = [
        (number, hearing.detection, hearing.verdict_on(voice), voice, embedding)
        for number, hearing in enumerate(hearings)
        for voice, embedding in hearing.speaking()
    ]
    groups = [[heard[n] for n in own] for own in grouped([one[-1] for one in heard], compare)]
    counted = [(len({one[0] for one in own}), own) for own in groups]
    return [
        VoiceGroup(
            group=number,
            recordings=count,
            voices=tuple(
                Appearance(
                    path=record.path,
                    id=record.id,
                    voice=voice.voice,
                    verdict=verdict,
                    speech_seconds=voice.speech_seconds,
                    turns=voice.turns,
                )
                for _, record, verdict, voice, _ in own
            ),
        )
        for number, (count, own) in enumerate(sorted(counted, key=lambda one: -one[0]), 1)
    ]


def grouped(voices: Sequence[Embedding], compare: Comparer) -> list[list[int]]:
    """The voices with the most speech go first. Each joins the group whose first members it matches
    best on average, if well enough, so that no chain of likenesses joins two people."""
    if not voices:
        return []
    vectors = np.array([voice.vector for voice in voices], np.float32)
    vectors = np.ascontiguousarray(vectors[:, : vectors.shape[1] - compare.speaker.sketch])
    threshold = threshold_among(compare.speaker, len(voices))
    groups, means = list[list[int]](), np.zeros_like(vectors)
    for index in sorted(range(len(voices)), key=lambda n: -voices[n].speech_seconds):
        cosines = means[: len(groups)] @ vectors[index]
        nearest = highest(cosines, GROUPS_TRIED)
        tried = [groups[n][:MEMBERS_TRIED] for n in nearest]
        members = [voices[n] for own in tried for n in own]
        scores = compare([voices[index], *members], [(0, n + 1) for n in range(len(members))])
        each = [own.mean() for own in np.split(scores, np.cumsum(list(map(len, tried))))[:-1]]
        if max(each, default=-np.inf) >= threshold:
            groups[chosen := int(nearest[np.argmax(each)])].append(index)
        else:
            chosen = len(groups)
            groups.append([index])
        means[chosen] += (vectors[index] - means[chosen]) / len(groups[chosen])
    return sorted(map(sorted, groups))
