"""What a `units` head measures beside its linear map. The formulas take arrays or tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

SKETCH_SCALE = 1e-3  # so that a plain cosine of two embeddings still compares their voices
WATCHED_STEP = 4
FADING = 0.5


def sketch(standardised: Any, signs: Any) -> Any:
    """From `[batch, inputs]` to `[batch, size]`, by random `signs` of `[inputs / size, size]`.

    Two sketches have about the cosine of their inputs: voice, words, room and microphone alike.
    """
    return SKETCH_SCALE * (standardised.reshape(-1, *signs.shape) * signs).sum(1)


def watched(inputs: Any, layers: int, means: bool) -> Any:
    """Of `[batch, inputs]`, those that `novelty` is measured on: some of the log deviations."""
    rows = inputs.reshape(inputs.shape[0], layers, -1)
    kept = rows[:, :, rows.shape[2] // 2 * means :: WATCHED_STEP]
    return kept.reshape(inputs.shape[0], -1)


def novelty(early: Any, late: Any, along_known: Callable[[Any], Any]) -> Any:
    """What a window's halves have in common outside the known, orthonormal directions.

    Chance differs between the halves and cancels, so a short window is no more novel for that.
    """
    known = (along_known(early) * along_known(late)).sum(1)
    return ((early * late).sum(1) - known) / early.shape[1]


def trust(novel: Any, limits: Any, arrays: Any = np) -> Any:
    """A factor for the scores. `limits` are where it starts to fall, and its unit of distance."""
    return arrays.exp(-FADING * (novel - limits[0]).clip(min=0) / limits[1])
