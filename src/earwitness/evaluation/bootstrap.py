"""The paired, class-stratified bootstrap, without sorting any resample.

A resample only says how often each trial was drawn, so a system's trials are ranked once. And an
EER or a minimum cost depends on few of the cuts in that ranking. Trials that no such cut of any
system tells apart form a cell, and the draws that land in the cells are multinomial: the same
distribution as drawing trial by trial, for a small part of the work.
"""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from earwitness.errors import DataError, UsageError
from earwitness.evaluation.metrics import Metric
from earwitness.evaluation.ranking import Classes, Curve, Floats, Ints, Ranking
from earwitness.progress import progress

log = logging.getLogger("earwitness")

CONFIDENCE = 0.95
FEWEST_REPLICATES, MOST_REPLICATES = 20, 1_000_000
FEWEST_TRUSTED_CLUSTERS = 10
SMALLEST_BINOMIAL_CELL = 8  # smaller cells are quicker to fill draw by draw


def bootstrap(
    systems: Sequence[Floats],
    classes: ArrayLike,
    metrics: Sequence[Metric],
    *,
    replicates: int = 1000,
    clusters: ArrayLike | None = None,
    seed: int = 0,
) -> tuple[Floats, Floats]:
    """Each metric of each system: [systems, metrics] as it is, and [replicates, systems, metrics].

    Every system scores the same trials, and sees the same resamples. `classes` is 0 for the
    positive class. With `clusters`, one value a trial, whole clusters are drawn; a trial whose
    cluster is "" or negative is drawn alone.
    """
    if replicates < FEWEST_REPLICATES:
        raise UsageError(f"an interval needs at least {FEWEST_REPLICATES} replicates")
    if replicates > MOST_REPLICATES:
        raise UsageError(
            f"{replicates:,} replicates are too many; the limit is {MOST_REPLICATES:,}"
        )
    classes = as_classes(classes)
    tallies = [_Tally(scores, classes, metrics, narrow=clusters is None) for scores in systems]
    random = np.random.default_rng(seed)
    if clusters is None:
        cell_of = _cells([tally.slots for tally in tallies])
        member = np.empty(cell_of.max() + 1, np.int64)
        member[cell_of] = np.arange(len(cell_of))
        for tally in tallies:
            tally.slots = tally.slots[member]
        draws = _draw_cells(np.bincount(cell_of), classes[member], random)
    else:
        draws = _draw_clusters(np.asarray(clusters), classes, random)
    values = np.empty((replicates, len(systems), len(metrics)))
    with progress("Resampling", replicates, "replicates") as advance:
        for replicate, counts in zip(values, draws, strict=False):
            replicate[:] = [tally.measure(counts) for tally in tallies]
            advance(1)
    return np.array([tally.observed for tally in tallies]), values


def interval(values: Floats) -> tuple[float, float]:
    """The percentile interval of a statistic's replicates."""
    low, high = np.quantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def as_classes(classes: ArrayLike) -> Classes:
    """Class numbers as they are; booleans say which trials are positive, which is class 0."""
    array = np.asarray(classes)
    return (~array if array.dtype == bool else array).astype(np.int8)


class _Tally:
    """One system's ranking, cut only where its metrics need it."""

    def __init__(
        self, scores: Floats, classes: Classes, metrics: Sequence[Metric], narrow: bool
    ) -> None:
        if len(scores) != len(classes):
            raise DataError(f"{len(scores)} scores do not fit {len(classes)} labels")
        ranking = Ranking.of(np.asarray(scores, np.float64), classes)
        self.observed = [metric(ranking) for metric in metrics]
        is_cut = np.full(len(scores) + 1, not narrow)
        is_cut[[0, -1]] = True
        for metric in metrics if narrow else ():
            is_cut[metric.cuts(ranking)] = True
        self.lowest = ranking.lowest[is_cut]
        self.metrics = [metric.for_cuts(self.lowest) for metric in metrics]
        self.shape = (len(ranking.sizes), len(self.lowest))
        # A trial's slot in [classes, cuts]: its class, and the first cut that rejects it.
        self.slots = classes.astype(np.int64) * len(self.lowest)
        self.slots[ranking.order] += np.cumsum(is_cut[:-1])

    def measure(self, counts: Floats) -> list[float]:
        drawn = np.bincount(self.slots, counts, self.shape[0] * self.shape[1]).reshape(self.shape)
        curve = Curve(drawn.cumsum(axis=1), self.lowest)
        return [metric(curve) for metric in self.metrics]


def _cells(slots: Sequence[Ints]) -> Ints:
    """Number the trials so that those with equal slots in every system share a number."""
    cell_of = np.zeros_like(slots[0])
    for system in slots:
        cell_of = np.unique(cell_of * (system.max() + 1) + system, return_inverse=True)[1]
    return cell_of


def _draw_cells(sizes: Ints, classes: Classes, random: np.random.Generator) -> Iterator[Floats]:
    """Without end: how many draws land in each cell, each class keeping its size."""
    strata = []
    for label in np.unique(classes):
        cells = np.flatnonzero(classes == label)
        is_large = sizes[cells] >= SMALLEST_BINOMIAL_CELL
        large, small = cells[is_large], np.repeat(cells[~is_large], sizes[cells[~is_large]])
        total = sizes[cells].sum()
        strata.append((total, np.r_[len(small), sizes[large]] / total, large, small))
    while True:
        counts = np.zeros(len(sizes))
        for total, chances, large, small in strata:
            drawn = random.multinomial(total, chances)
            counts[large] = drawn[1:]
            picked = random.integers(len(small) or 1, size=drawn[0])
            counts += np.bincount(small, np.bincount(picked, minlength=len(small)), len(sizes))
        yield counts


def _draw_clusters(
    clusters: np.ndarray, classes: Classes, random: np.random.Generator
) -> Iterator[Floats]:
    """Without end: how often each trial is drawn when its cluster is.

    Clusters that hold the same classes form a stratum, so that no resample lacks a class.
    """
    alone = clusters < 0 if clusters.dtype.kind in "if" else clusters == ""
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    cluster_of[alone] = cluster_of.max() + 1 + np.arange(alone.sum())
    holds = np.zeros(cluster_of.max() + 1, np.int64)
    np.bitwise_or.at(holds, cluster_of, 1 << classes)
    grouped = np.unique(classes[~alone])
    groups = [np.count_nonzero(holds & (1 << label)) for label in grouped]
    if 1 in groups:
        raise DataError("whole groups cannot be resampled: one group holds all of a class")
    if groups and min(groups) < FEWEST_TRUSTED_CLUSTERS:
        log.warning("a class has only %d groups to resample, so intervals run narrow", min(groups))
    strata = [np.flatnonzero((holds == held) & (held > 0)) for held in np.unique(holds)]
    while True:
        picked = np.concatenate([random.choice(stratum, len(stratum)) for stratum in strata])
        yield np.bincount(picked, minlength=len(holds)).astype(np.float64)[cluster_of]
