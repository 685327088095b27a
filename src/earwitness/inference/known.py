"""Finds the one person in recordings that are given as known. Different people are not averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from earwitness.errors import UsageError
from earwitness.inference.comparing import Comparer, require_one_size
from earwitness.inference.embeddings import Embedding
from earwitness.inference.judging import Hearing
from earwitness.models.readings import unit

DOMINANT_SHARE = 0.85  # of the speech; in a short call, the agent often has nearly as much
SAME_COSINE = 0.999  # of one recording, embedded twice
NAMES_SHOWN = 4


@dataclass(frozen=True, eq=False)
class KnownSample:
    """One known recording, or one saved embedding."""

    path: str
    voices: dict[int, Embedding]
    """By their numbers in the recording."""
    hearing: Hearing | None = None
    error: str | None = None

    @classmethod
    def saved(cls, one: Embedding) -> Self:
        return cls(one.path, {} if one.vector is None else {1: one}, error=one.error)

    @classmethod
    def heard(cls, hearing: Hearing, voice: int | None = None) -> Self:
        """With only that `voice`, if one is picked."""
        record, voices = hearing.detection, {v.voice: one for v, one in hearing.speaking()}
        if voice and not record.error:
            if voice not in voices:
                have = ", ".join(map(str, voices)) or "none"
                raise UsageError(f"{record.path}: has no voice {voice} to pick, only {have}")
            voices = {voice: voices[voice]}
        return cls(record.path, voices, hearing, record.error)

    def repeats(self, questioned: Hearing) -> bool:
        if not self.voices:
            return False
        if self.hearing and self.hearing.outline and questioned.outline:
            return self.hearing.outline.matches(questioned.outline)
        return any(_same(a, b) for a in self.voices.values() for b in questioned.embeddings)


@dataclass(frozen=True)
class Person:
    embedding: Embedding
    used: tuple[tuple[KnownSample, int], ...] = ()
    """The voices that it is made of."""

    @property
    def synthetic(self) -> list[str]:
        """The recordings in which this voice sounds synthetic."""
        return [
            sample.path
            for sample, number in self.used
            if (heard := sample.hearing)
            and heard.verdict_on(heard.detection.voices[number - 1]) == "spoof"
        ]


def person_in(
    name: str, samples: Sequence[KnownSample], head: str, compare: Comparer | None
) -> Person:
    """The one voice that the samples share, or else the one that clearly dominates them.

    Without `compare` or its thresholds, recordings of one voice each are taken at their word.
    """
    nobody = Embedding(path=name, id=name, head=head)
    if error := next(filter(None, (sample.error for sample in samples)), None):
        return Person(replace(nobody, error=error))
    samples = [sample for sample in samples if sample.voices]
    if not (voices := [(sample, number) for sample in samples for number in sample.voices]):
        return Person(nobody)
    embeddings = [sample.voices[number] for sample, number in voices]
    require_one_size(embeddings)
    seconds = np.array([one.speech_seconds for one in embeddings])
    groups = _people([sample for sample, _ in voices], embeddings, compare)
    chosen = [own for own in groups if len({voices[n][0] for n in own}) == len(samples)]
    if len(chosen) != 1:
        chosen = [own for own in groups if seconds[own].sum() >= DOMINANT_SHARE * seconds.sum()]
    if not chosen:
        return Person(replace(nobody, unclear=_why(name, samples, len(groups))))
    (own,) = chosen
    person = replace(pooled([embeddings[n] for n in own]), path=name, id=name)
    return Person(person, tuple(voices[n] for n in own))


def pooled(embeddings: Sequence[Embedding]) -> Embedding:
    """One voice from several, each counting for its seconds of speech."""
    if len(embeddings) == 1:
        return embeddings[0]
    parts = [one.speech_seconds * one.vector for one in embeddings if one.vector is not None]
    seconds = round(sum(one.speech_seconds for one in embeddings), 3)
    return replace(embeddings[0], vector=unit(np.sum(parts, 0)), speech_seconds=seconds)


def _people(
    sources: Sequence[KnownSample], voices: Sequence[Embedding], compare: Comparer | None
) -> list[list[int]]:
    """By average linkage. Recordings of one voice each are one person unless the odds are against
    it; a voice from among several joins another only if it would pass as that."""
    groups = [[n] for n in range(len(voices))]
    alone = np.array([len(sample.voices) == 1 for sample in sources])
    if len(voices) == 1 or not compare or compare.speaker.calibration.accept_above is None:
        return [list(range(len(voices)))] if alone.all() else groups
    needed = np.where(alone & alone[:, None], 0, compare.speaker.calibration.accept_above)
    margins, sizes = compare.matrix(voices) - needed, np.ones(len(voices))
    np.fill_diagonal(margins, -np.inf)
    while margins.max() >= 0:
        kept, gone = pair = list(divmod(int(margins.argmax()), len(voices)))
        margins[kept] = margins[:, kept] = sizes[pair] @ margins[pair] / sizes[pair].sum()
        margins[gone] = margins[:, gone] = -np.inf
        groups[kept], groups[gone], sizes[kept] = groups[kept] + groups[gone], [], sizes[pair].sum()
    return list(filter(None, groups))


def _why(name: str, samples: Sequence[KnownSample], people: int) -> str:
    mixed = [sample for sample in samples if len(sample.voices) > 1]
    if not mixed:
        return f"{name}: these sound like {people} different people; give only one person's"
    described = [
        f"{sample.path} holds {len(sample.voices)} voices ("
        + ", ".join(f"{n}: {one.speech_seconds:.0f} s" for n, one in sample.voices.items())
        + ")"
        for sample in mixed[:NAMES_SHOWN]
    ]
    return f"{'; '.join(described)}, and none is clearly the one meant; pick a voice by its number"


def _same(ours: Embedding, theirs: Embedding) -> bool:
    if ours.vector is None or theirs.vector is None or len(ours.vector) != len(theirs.vector):
        return False
    alike = float(ours.vector @ theirs.vector) > SAME_COSINE
    return alike and ours.speech_seconds == theirs.speech_seconds
