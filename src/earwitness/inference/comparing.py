"""Scores embeddings against one another, with one model's speaker head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earwitness.errors import ModelError
from earwitness.evaluation.ranking import Floats
from earwitness.inference.embeddings import Embedding
from earwitness.models.config import SpeakerConfig
from earwitness.models.speaker_scores import pair_scores


@dataclass(frozen=True)
class Comparer:
    speaker: SpeakerConfig
    cohort: NDArray[Any] | None

    def __call__(self, voices: Sequence[Embedding], pairs: ArrayLike) -> Floats:
        """For each pair of indices; NaN where a side has no vector."""
        require_one_size(voices)
        vectors, seconds = [v.vector for v in voices], [v.speech_seconds for v in voices]
        pairs = np.asarray(pairs, np.intp).reshape(-1, 2)
        return pair_scores(self.speaker, self.cohort, vectors, seconds, pairs)

    def matrix(self, voices: Sequence[Embedding]) -> Floats:
        size = len(voices)
        return self(voices, np.indices((size, size)).reshape(2, -1).T).reshape(size, size)


def require_one_size(embeddings: Sequence[Embedding]) -> None:
    sizes = {len(one.vector): one.path for one in embeddings if one.vector is not None}
    if len(sizes) > 1:
        found = ", ".join(f"{size} for {path}" for size, path in sizes.items())
        raise ModelError(f"the embeddings differ in size: {found}")
