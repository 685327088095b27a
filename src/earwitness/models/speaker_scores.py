"""The speaker formula, from pairs of embeddings to their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.evaluation.calibration import Floats
from earwitness.models.config import SpeakerConfig
from earwitness.models.readings import unit

ROWS_AT_ONCE = 8192
USUAL_LIKENESS = 0.5  # less earns nothing, or a stranger would gain by calling from another room


def pair_scores(
    speaker: SpeakerConfig,
    cohort: NDArray[Any] | None,
    vectors: Sequence[NDArray[Any] | None],
    seconds: Sequence[float],
    pairs: NDArray[np.intp],
) -> Floats:
    """Calibrated, for the index `pairs` [trials, 2]; NaN where a side has no vector."""
    heard = np.array([vector is not None for vector in vectors])
    scores, usable = np.full(len(pairs), np.nan), heard[pairs].all(1)
    if usable.any():
        stacked = np.array([vector for vector in vectors if vector is not None])
        raw = raw_scores(speaker, cohort, stacked, (heard.cumsum() - 1)[pairs[usable]])
        adjusted = speaker.adjustment.apply(raw, pair_measures(np.array(seconds), pairs[usable]))
        scores[usable] = speaker.calibration.apply(adjusted)
    return scores


def raw_scores(
    speaker: SpeakerConfig, cohort: NDArray[Any] | None, vectors: NDArray[Any], pairs: NDArray[Any]
) -> Floats:
    """Before they are adjusted and calibrated."""
    voices = compare(vectors, pairs, cohort, speaker.cohort_top)
    if not speaker.likeness:
        return voices
    alike = compare(unit(vectors[:, -speaker.sketch :]), pairs, None, 0)
    return np.asarray(voices - speaker.likeness * (alike - USUAL_LIKENESS).clip(min=0))


def compare(
    vectors: NDArray[Any], pairs: NDArray[Any], cohort: NDArray[Any] | None, top: int
) -> Floats:
    """Cosines of unit `vectors` [n, size] for the index `pairs` [trials, 2].

    With a cohort they get adaptive symmetric normalisation (Matějka et al., "Analysis of score
    normalization in multilingual speaker recognition").
    """
    cosines = np.concatenate(
        [np.einsum("nd,nd->n", vectors[part[:, 0]], vectors[part[:, 1]]) for part in _parts(pairs)]
    ).astype(np.float64)
    if cohort is None or not top:
        return cosines
    nearest = (np.sort(part @ cohort.T.astype(np.float32))[:, -top:] for part in _parts(vectors))
    mean, deviation = np.concatenate([[n.mean(1), n.std(1)] for n in nearest], axis=1)
    return np.asarray(((cosines[:, None] - mean[pairs]) / (deviation[pairs] + 1e-6)).mean(1))


def pair_measures(seconds: NDArray[Any], pairs: NDArray[Any]) -> dict[str, Floats]:
    """An embedding's variance falls with its seconds of speech, and a pair has the sum of two."""
    return {"brevity": np.sqrt((1 / seconds[pairs]).sum(1))}


def _parts(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
