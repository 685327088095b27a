"""`compare`: is one system better than another, beyond the luck of the trials and of the seeds?"""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from earwitness.errors import UsageError
from earwitness.evaluation import measures
from earwitness.evaluation.bootstrap import bootstrap, interval
from earwitness.evaluation.keys import read_key
from earwitness.evaluation.measures import DEFAULT_TARGET_PRIOR, class_counts, figure, span, title
from earwitness.evaluation.metrics import EqualErrorRate, Metric
from earwitness.evaluation.ranking import Floats
from earwitness.evaluation.report import trials_used, unscored_note
from earwitness.evaluation.scores import read_scores
from earwitness.evaluation.tandem import AsvRates
from earwitness.tables.rendering import Grid
from earwitness.tables.vocabulary import UNSCORED

log = logging.getLogger("earwitness")

READING_THREADS = 2  # Arrow reads without the GIL; more files at once would only cost memory

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Contender:
    mean: float
    interval: tuple[float, float]  # of the mean, over resamples of the trials
    seeds: list[float]
    seed_sd: float | None  # None for a single seed


@dataclass(frozen=True)
class Difference:
    """A metric of side A less that of side B, each the mean over its seeds."""

    a: Contender
    b: Contender
    difference: float
    interval: tuple[float, float]  # 95 %, over resamples of the trials, with the models fixed
    p_value: float  # two-sided
    sampling_error: float  # the standard error that comes from the choice of trials
    seed_error: float | None  # the standard error that comes from the seeds
    seeds_agree: bool | None  # None for one seed a side
    better: str | None  # "A" or "B", if the interval excludes 0 and no seed disagrees


def compare_scores(
    a: ArrayLike,
    b: ArrayLike,
    classes: ArrayLike,
    metric: Metric | None = None,
    *,
    replicates: int = 1000,
    clusters: ArrayLike | None = None,
    seed: int = 0,
) -> Difference:
    """Compare scores of shape [trials] or [seeds, trials], by EER unless `metric` is given.

    `classes` is true, or 0, for bona fide or target trials. `clusters` names each trial's speaker
    or attack, to resample those whole.
    """
    metric = metric or EqualErrorRate()
    first, second = np.atleast_2d(a), np.atleast_2d(b)
    observed, drawn = bootstrap(
        [*first, *second], classes, [metric], replicates=replicates, clusters=clusters, seed=seed
    )
    (seeds_a, seeds_b), count = np.split(observed[:, 0], [len(first)]), len(first)
    drawn_a, drawn_b = drawn[:, :count, 0].mean(axis=1), drawn[:, count:, 0].mean(axis=1)
    sides = _side(seeds_a, drawn_a), _side(seeds_b, drawn_b)
    difference, differences = sides[0].mean - sides[1].mean, drawn_a - drawn_b
    low, high = interval(differences)
    tail = min((differences <= 0).sum(), (differences >= 0).sum())
    # Equal numbers of seeds are paired in order; otherwise every seed meets every other.
    gaps = seeds_a - seeds_b if len(seeds_a) == len(seeds_b) else seeds_a[:, None] - seeds_b
    agree = bool((gaps * difference > 0).all()) if gaps.size > 1 else None
    variances = [side.seed_sd**2 / len(side.seeds) for side in sides if side.seed_sd is not None]
    is_clear = (low > 0 or high < 0) and agree is not False
    return Difference(
        *sides,
        difference=difference,
        interval=(low, high),
        p_value=min(1.0, 2 * (int(tail) + 1) / (replicates + 1)),
        sampling_error=float(differences.std(ddof=1)),
        seed_error=sum(variances) ** 0.5 if variances else None,
        seeds_agree=agree,
        better=("A" if (low > 0) == metric.higher_is_better else "B") if is_clear else None,
    )


def _side(seeds: Floats, drawn: Floats) -> Contender:
    spread = float(seeds.std(ddof=1)) if len(seeds) > 1 else None
    return Contender(float(seeds.mean()), interval(drawn), seeds.tolist(), spread)


@dataclass(frozen=True)
class Comparison:
    files: dict[str, list[str]]
    task: str
    subset: str | None
    target_prior: float | None
    counts: dict[str, int]
    unscored: dict[str, int]  # by either side
    unscored_rule: str
    replicates: int
    resampled: str | None
    metrics: dict[str, Difference]

    def as_json(self) -> dict[str, Any]:
        """The first metric's result is also at the top level."""
        record = asdict(self)
        name, first = next(iter(record["metrics"].items()))
        return {"metric": name, **first, **record}

    def grids(self) -> list[Grid]:
        has_seeds = any(len(files) > 1 for files in self.files.values())
        header = ["metric", "A", "B", "A - B", "95 % interval", "p"]
        header += ["sampling SE", "seed SE", "seeds agree"] * has_seeds
        rows = [
            [
                title(name),
                *(_mean_and_spread(name, side) for side in (found.a, found.b)),
                figure(name, found.difference, "+"),
                span(name, found.interval, "+"),
                f"{found.p_value:.3f}",
                *[figure(name, found.sampling_error), figure(name, found.seed_error)] * has_seeds,
                *["yes" if found.seeds_agree else "no"] * has_seeds,
                found.better or "unclear",
            ]
            for name, found in self.metrics.items()
        ]
        heading = " against ".join(f"{s} ({', '.join(files)})" for s, files in self.files.items())
        return [Grid(heading, [*header, "better"], rows, list(self._notes(has_seeds)))]

    def _notes(self, has_seeds: bool) -> Iterator[str]:
        trials = f"{sum(self.counts.values()):,} trials" + f" of subset {self.subset}" * bool(
            self.subset
        )
        unit = f", by whole {self.resampled}" if self.resampled else ""
        yield f"{self.replicates:,} paired resamples of {trials}{unit}, with the models fixed."
        if has_seeds:
            yield "A and B are the mean ± standard deviation over seeds."
        if any("dcf" in name for name in self.metrics):
            yield measures.cost_note(self.task, self.target_prior or 0)
        if any(self.unscored.values()):
            yield unscored_note(self.unscored, self.unscored_rule)


def _mean_and_spread(name: str, side: Contender) -> str:
    spread = "" if side.seed_sd is None else f" ± {figure(name, side.seed_sd)}"
    return figure(name, side.mean) + spread


def compare(
    a: Paths,
    b: Paths,
    key: str | Path,
    *,
    metrics: Sequence[str] = ("eer",),
    task: str | None = None,
    column: str | None = None,
    subset: str | None = None,
    negate: Sequence[str] = (),
    unscored: str = "neutral",
    target_prior: float = DEFAULT_TARGET_PRIOR,
    asv: AsvRates | None = None,
    replicates: int = 1000,
    resample: str | None = None,
    seed: int = 0,
) -> Comparison:
    """Compare two sides, each a score file or one for each seed. `negate` holds "A" or "B"."""
    files = {
        side: [str(paths)] if isinstance(paths, str | Path) else list(map(str, paths))
        for side, paths in (("A", a), ("B", b))
    }
    if not all(files.values()) or not set(negate) <= set(files):
        raise UsageError("each side needs a score file, and the sides to negate are A or B")
    with ThreadPoolExecutor(READING_THREADS) as pool:
        reading_key = pool.submit(read_key, key, task=task, subset=subset)

        def read(path: str, side: str) -> Floats:
            rows, truth = read_scores(path), reading_key.result()
            values = rows.matched(truth).values(column or rows.column_for(truth.task))
            return -values if side in negate else values

        reads = [pool.submit(read, path, side) for side, paths in files.items() for path in paths]
        truth, raw = reading_key.result(), np.array([each.result() for each in reads])
    chosen = measures.choose(measures.task_metrics(truth.task, target_prior, asv), list(metrics))
    classes, is_unscored = truth.classes[truth.kept], np.isnan(raw.sum(axis=0))
    used = trials_used(is_unscored, classes, unscored, truth.class_names)
    first, second = np.split(np.nan_to_num(raw[:, used], nan=UNSCORED), [len(files["A"])])
    clusters = truth.clusters(resample)[used] if resample else None
    found = {
        name: compare_scores(
            first,
            second,
            classes[used],
            metric,
            replicates=replicates,
            clusters=clusters,
            seed=seed,
        )
        for name, metric in chosen.items()
    }
    for side, scores in (("A", first), ("B", second)):
        if scores[:, classes[used] == 0].mean() < scores[:, classes[used] > 0].mean():
            log.warning(
                "side %s scores the wrong way round: higher must mean bona fide or the same "
                "speaker. If it means the opposite here, use --negate %s",
                *(side, side),
            )
    return Comparison(
        files=files,
        task=truth.task,
        subset=truth.subset,
        target_prior=target_prior if truth.task == "speaker" else None,
        counts=class_counts(classes[used], truth.class_names),
        unscored=class_counts(classes[is_unscored], truth.class_names),
        unscored_rule=unscored,
        replicates=replicates,
        resampled=resample,
        metrics=found,
    )
