"""Who speaks in each short step, with no count given.

Runs of steps are merged by their cosines into seeds. Viterbi's algorithm then gives each step to a
seed, at a cost for each change of speaker, and seeds that have grown alike are merged, in turns.
The constants are for the default speaker head, and were chosen on dialogues of development clips.
"""

import numpy as np
from numpy.typing import NDArray

from earwitness.models.readings import unit

Vectors = NDArray[np.float32]
Labels = NDArray[np.intp]
CHUNK_STEPS, FEWEST_STEPS = 3, 7
NOISE_STEPS = 10  # the mean of this many steps is half voice and half chance
SEEDING, FIRST_MERGING, MERGING = 0.7, 0.88, 0.73  # cosines, once chance is allowed for
CHANGE_COST, CHANGE_COST_IN_A_PAUSE = 0.5, 0.05
ROUNDS = 4
CHUNKS_AT_ONCE, MOST_SEEDS = 256, 96  # these keep the time in step with the length


def speakers(telling: Vectors, weighing: Vectors, after_pause: NDArray[np.bool_]) -> Labels:
    """A number for each step. `telling` vectors find the turns; `weighing` ones, who is who."""
    if len(telling) < 2 * FEWEST_STEPS:
        return np.zeros(len(telling), np.intp)
    telling, weighing = unit(telling), unit(weighing)
    costs = np.where(after_pause, CHANGE_COST_IN_A_PAUSE, CHANGE_COST).tolist()
    centres, labels = _seeds(telling, after_pause), np.zeros(len(telling), np.intp)
    for turn in range(ROUNDS):
        if len(centres) == 1:
            break
        labels = np.unique(_best_path(telling @ unit(centres).T, costs), return_inverse=True)[1]
        limits = (MERGING, FEWEST_STEPS) if turn else (FIRST_MERGING, 0)
        labels = _merged(sums_of(weighing, labels), np.bincount(labels), *limits)[labels]
        centres = sums_of(telling, labels)
    return labels


def sums_of(vectors: Vectors, labels: Labels) -> Vectors:
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 1))
    return np.add.reduceat(vectors[order], starts)


def _seeds(vectors: Vectors, after_pause: NDArray[np.bool_]) -> Vectors:
    runs = np.cumsum(after_pause)
    first, size = np.searchsorted(runs, runs), np.bincount(runs)[runs]
    chunks = (np.arange(len(runs)) - first) * np.maximum(1, np.round(size / CHUNK_STEPS)) // size
    labels = np.unique(first + chunks, return_inverse=True)[1]
    every, sizes = sums_of(vectors, labels), np.bincount(labels)
    sums, counts = every[:0], sizes[:0]
    for start in range(0, len(every), CHUNKS_AT_ONCE):
        sums = np.concatenate([sums, every[start : start + CHUNKS_AT_ONCE]])
        counts = np.concatenate([counts, sizes[start : start + CHUNKS_AT_ONCE]])
        groups = _merged(sums, counts, SEEDING, 0)
        counts = np.bincount(groups, counts).astype(np.intp)
        largest = np.argsort(-counts, kind="stable")[:MOST_SEEDS]
        sums, counts = sums_of(sums, groups)[largest], counts[largest]
    return sums


def _merged(sums: Vectors, steps: Labels, least: float, fewest: int) -> Labels:
    """Each cluster's new number, once none are `least` alike and none has under `fewest` steps."""
    products, counts = (sums @ sums.T).astype(np.float64), steps.astype(np.float64)
    lengths = np.sqrt(products.diagonal() * counts / (counts + NOISE_STEPS)) + 1e-9
    alike, labels = products / lengths / lengths[:, None], np.arange(len(sums))
    np.fill_diagonal(alike, -np.inf)
    for _ in range(len(sums) - 1):
        kept, gone = divmod(int(alike.argmax()), len(sums))
        if alike[kept, gone] < least:
            if counts[gone := int(counts.argmin())] >= fewest:
                break
            kept = int(alike[gone].argmax())
        products[kept] += products[gone]
        products[:, kept] += products[:, gone]
        counts[kept], counts[gone], labels[labels == gone] = (
            counts[[kept, gone]].sum(),
            np.inf,
            kept,
        )
        share = counts[kept] / (counts[kept] + NOISE_STEPS)
        lengths[kept] = np.sqrt(abs(products[kept, kept]) * share) + 1e-9
        row = np.where(np.isinf(counts), -np.inf, products[kept] / lengths / lengths[kept])
        alike[kept] = alike[:, kept] = row
        alike[gone] = alike[:, gone] = alike[kept, kept] = -np.inf
    return np.unique(labels, return_inverse=True)[1]


def _best_path(fits: Vectors, costs: list[float]) -> Labels:
    """`fits` is `[steps, speakers]`; `costs` are of a change before each step."""
    totals, floors = fits.copy(), [0.0] * len(fits)
    for step in range(1, len(fits)):
        floors[step] = max(totals[step - 1].tolist()) - costs[step]
        totals[step] += np.maximum(totals[step - 1] - floors[step], 0)
    path = totals.argmax(1).tolist()
    for step in range(len(fits) - 1, 0, -1):
        if totals[step - 1, path[step]] >= floors[step]:
            path[step - 1] = path[step]
    return np.array(path, np.intp)
