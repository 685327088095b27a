"""Finds, among many named voices, those that a voice is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from earwitness.inference.comparing import Comparer
from earwitness.inference.detection import Turn, Verdict
from earwitness.inference.embeddings import Embedding
from earwitness.inference.judging import Hearing
from earwitness.models.config import SpeakerConfig


@dataclass(frozen=True, kw_only=True)
class Match:
    name: str
    """In the gallery."""
    score: float
    """The log likelihood ratio of this person to another, as for one pair."""
    voice: int
    """The number of the voice that matches."""
    verdict: Verdict
    """Whether that voice is human."""
    clone: bool
    """The voice is synthetic, so it imitates this person."""
    tags: tuple[str, ...] = ()
    """The name's."""
    turns: tuple[Turn, ...] = ()
    """When the voice speaks."""


class Searchable(Protocol):
    def matches(self, hearing: Hearing) -> tuple[Match, ...]: ...


def allowance(speaker: SpeakerConfig, people: int) -> float:
    """By how much the best of so many strangers' scores lies above one stranger's."""
    chances = math.log(max(1, people))
    if speaker.growth is None:
        return chances
    return speaker.growth * speaker.calibration.scale * math.sqrt(chances)


def threshold_among(speaker: SpeakerConfig, people: int) -> float:
    """What the best of so many strangers' scores passes as seldom as one stranger's does."""
    accept = speaker.calibration.accept_above
    return math.inf if accept is None else accept + allowance(speaker, people)


def highest(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The indices of so many, in no order."""
    return (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )


def is_among(known: Sequence[Embedding], compare: Comparer, voice: Embedding) -> bool:
    scores = compare([voice, *known], [(0, n + 1) for n in range(len(known))])
    return bool((scores >= threshold_among(compare.speaker, len(known))).any())
