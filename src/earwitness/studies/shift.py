"""How far, and how alike, speakers' embeddings move between languages (arXiv 2607.01161)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earwitness.models.readings import unit

Sides = Sequence[tuple[ArrayLike, ArrayLike]]
"""Each speaker's embeddings, `[clips, size]`, in one language and in another."""


@dataclass(frozen=True)
class Shift:
    speakers: int
    magnitude: float
    """The mean distance between a speaker's two centroids."""
    consistency: float | None
    """The mean cosine between two speakers' moves; `None` for one speaker."""
    floor: float | None
    """The magnitude that so few clips would give with no effect of language, as a root mean square.

    `None` if nobody has two clips in one language.
    """


def centroids(sides: Sides) -> NDArray[Any]:
    """`[speakers, 2, size]`."""
    return np.array([[unit(np.asarray(side)).mean(0) for side in own] for own in sides])


def shift(sides: Sides) -> Shift:
    """Centroids are means of unit embeddings, and are not normalised again."""
    moves = np.diff(centroids(sides), axis=1)[:, 0]
    cosines = (unit(moves) @ unit(moves).T)[np.triu_indices(len(moves), 1)]
    groups = [unit(np.asarray(side)) for own in sides for side in own]
    floor = None
    if freedom := sum(len(group) - 1 for group in groups):
        scatter = sum(np.square(group - group.mean(0)).sum() for group in groups) / freedom
        shares = np.reshape([1 / len(group) for group in groups], (-1, 2)).sum(1)
        floor = float(np.sqrt(scatter * shares).mean())
    magnitude = float(np.linalg.norm(moves, axis=1).mean())
    return Shift(len(moves), magnitude, float(cosines.mean()) if len(cosines) else None, floor)
