"""`fuse`: from several systems' score files to one."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.errors import DataError, TableError, UsageError
from earwitness.evaluation import linear_fusion
from earwitness.evaluation.joining import is_paired, join, naming_columns
from earwitness.evaluation.keys import Key, read_key
from earwitness.evaluation.linear_fusion import LinearFusion
from earwitness.evaluation.measures import figure
from earwitness.evaluation.metrics import eer
from earwitness.evaluation.ranking import Floats
from earwitness.evaluation.scores import Scores, read_scores
from earwitness.tables.rendering import Grid

log = logging.getLogger("earwitness")

Files = Sequence[str | Path]


@dataclass(frozen=True)
class Aligned:
    """Several systems' scores for the same trials."""

    systems: list[Scores]
    values: Floats  # [trials, systems]; NaN where a trial was left unscored
    key: Key | None

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.values).any(axis=1))

    @property
    def scored(self) -> Floats:
        return self.values[self.is_complete]

    @property
    def positive(self) -> NDArray[np.bool_] | None:
        """For each row of `scored`, if there is a key."""
        if self.key is None:
            return None
        return np.asarray(self.key.classes[self.key.kept][self.is_complete] == 0)


@dataclass(frozen=True)
class Fused:
    files: list[str]
    method: str
    statistics: str
    weights: list[float] | None  # of the z-scores
    fusion: LinearFusion  # of the scores as they are
    is_likelihood_ratio: bool
    correlations: list[list[float]]
    dev_eers: list[float] | None  # of each system, then of the fusion
    dev: Aligned | None = field(repr=False)
    trials: Aligned | None = field(repr=False)

    def rows(self) -> Iterator[Sequence[object]]:
        """A header, then each trial's fused score, under the first file's names and order."""
        if self.trials is None:
            raise UsageError("there are no scores to fuse, only development scores")
        first = self.trials.systems[0].table
        names = [*naming_columns(first), *filter(None, [first.find("label")])]
        columns: dict[str, Sequence[object]] = {name: first.text(name) for name in names}
        if "speaker" in columns:  # as a claimed identity, it goes by its ASVspoof 5 name
            columns = {"spk": columns.pop("speaker"), **columns}
        scores = self.fusion(self.trials.values)
        if np.isnan(scores).any():
            verdicts = np.full(len(scores), "", object)
            for system, values in zip(self.trials.systems, self.trials.values.T, strict=True):
                for row in np.flatnonzero(np.isnan(values)):
                    verdicts[row] = system.table.columns["verdict"][row].as_py()
            columns["verdict"] = list(verdicts)
        columns["score"] = [None if math.isnan(score) else score for score in scores.tolist()]
        yield list(columns)
        yield from zip(*columns.values(), strict=True)

    def by_clip(self) -> Iterator[tuple[str, float | None]]:
        """Each id with its fused score, as a detection challenge wants them."""
        rows: Any = self.rows()
        header = next(rows)
        if self.trials and is_paired(self.trials.systems[0].table):
            raise UsageError("a submission is of clips' scores, and these are of speaker trials")
        column = header.index("id") if "id" in header else 0
        return ((row[column], row[-1]) for row in rows)

    def as_json(self) -> dict[str, Any]:
        record = asdict(replace(self, dev=None, trials=None))
        del record["dev"], record["trials"]
        return {**record.pop("fusion"), **record}

    def grids(self) -> list[Grid]:
        numbers = [str(number + 1) for number in range(len(self.files))]
        columns = {"system": [*numbers, "fused"], "file": [*self.files, ""]}
        if self.weights:
            columns["weight"] = [*(f"{weight:g}" for weight in self.weights), ""]
        columns["coefficient"] = [*(f"{each:.4g}" for each in self.fusion.coefficients), ""]
        unit = "a log likelihood ratio" if self.is_likelihood_ratio else "not a likelihood ratio"
        notes = [f"Fused = sum of coefficient x score {self.fusion.offset:+.4g}, which is {unit}."]
        if self.dev_eers:
            columns["dev EER %"] = [figure("eer", value) for value in self.dev_eers]
            notes.append("The fusion was fitted on these trials; judge it on others.")
        rows = list(zip(*columns.values(), strict=True))
        matrix = [
            [number, *(f"{r:.3f}" for r in row)]
            for number, row in zip(numbers, self.correlations, strict=True)
        ]
        within = ", within each class" if self.dev_eers else ""
        return [
            Grid(f"Fusion by {self.method}", list(columns), rows, notes, text_columns=2),
            Grid(f"Correlations{within}", ["system", *numbers], matrix),
        ]


def fuse(
    scores: Files = (),
    dev: Files = (),
    key: str | Path | None = None,
    *,
    method: str = "znorm",
    weights: Sequence[float] | None = None,
    search: bool = False,
    statistics: str = "dev",
    column: str | None = None,
    subset: str | None = None,
) -> Fused:
    """Fit a fusion on `dev`, one file a system, whose labels are in `key`; apply it to `scores`."""
    _check_call(scores, dev, key is not None, method, weights is not None, search, statistics)
    development = (
        _align(dev, read_key(key, subset=subset) if key else None, column) if dev else None
    )
    trials = _align(scores, None, column, development) if scores else None
    reference = trials if statistics == "eval" else development
    assert reference is not None
    linear_fusion.refuse_constant(reference.scored)
    known = development or reference
    values, positive = known.scored, known.positive
    eers = None if positive is None else _eers(dev, values, positive)
    shares = None
    if method == "logistic" and positive is not None:
        fitted = linear_fusion.logistic_fusion(values, positive)
    else:
        shares = [1.0] * values.shape[1] if weights is None else list(weights)
        if search and positive is not None:
            shares = linear_fusion.search_weights(values, positive)
        fitted = linear_fusion.znorm_fusion(reference.scored, shares)
        if positive is not None and statistics == "dev":
            fitted = linear_fusion.calibrated(fitted, values, positive)
    if eers and positive is not None:
        eers.append(eer(fitted(values[positive]), fitted(values[~positive])))
    return Fused(
        files=list(map(str, scores or dev)),
        method=method,
        statistics=statistics,
        weights=shares,
        fusion=fitted,
        is_likelihood_ratio=positive is not None and statistics == "dev",
        correlations=linear_fusion.correlations(values, positive).tolist(),
        dev_eers=eers,
        dev=development,
        trials=trials,
    )


def _check_call(
    scores: Files, dev: Files, keyed: bool, method: str, weighted: bool, search: bool, source: str
) -> None:
    faults = {
        "the method is znorm or logistic": method not in ("znorm", "logistic"),
        "statistics come from dev or eval": source not in ("dev", "eval"),
        "fusion needs the scores of at least two systems": max(len(scores), len(dev)) < 2,
        "give one --dev file for each system, in the same order; or use --statistics eval, with "
        "which each score depends on all the other trials": (source == "dev" and not dev)
        or (bool(scores and dev) and len(scores) != len(dev)),
        "--statistics eval needs scores to fuse": source == "eval" and not scores,
        "--key labels the --dev scores, and there are none": keyed and not dev,
        "fitting weights needs the --key of the --dev scores": not keyed
        and (search or method == "logistic"),
        "give --weights or --search, not both": weighted and search,
        "logistic regression finds its own weights, on the --dev scores": method == "logistic"
        and (weighted or search or source == "eval"),
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise UsageError(fault)


def _align(
    files: Files, key: Key | None, column: str | None, like: Aligned | None = None
) -> Aligned:
    systems = [read_scores(path) for path in files]
    first = systems[0].table
    if key:
        systems = [system.matched(key) for system in systems]
    else:
        every = np.ones(len(first), bool)
        rows = (join(first, system.table, every, is_paired(first)) for system in systems)
        systems = [Scores(s.table.taken(found)) for s, found in zip(systems, rows, strict=True)]
    for ours, theirs in zip(systems, like.systems if like else (), strict=False):
        if ours.models() and theirs.models() and ours.models() != theirs.models():
            raise TableError(
                f"{ours.table.path} and {theirs.table.path} come from different models; "
                "give the --dev files in the order of the scores"
            )
    labelled = key or (like and like.key)
    task = labelled.task if labelled else "speaker" if is_paired(first) else "detection"
    values = np.column_stack([each.values(column or each.column_for(task)) for each in systems])
    aligned = Aligned(systems, values, key)
    if count := int((~aligned.is_complete).sum()):
        log.warning("%s: %d trials lack a system's score, and get no fused one", first.path, count)
    return aligned


def _eers(files: Files, values: Floats, positive: NDArray[np.bool_]) -> list[float]:
    if positive.all() or not positive.any():
        raise DataError("the development trials that every system scored are all of one class")
    eers = [eer(scores[positive], scores[~positive]) for scores in values.T]
    for path in (path for path, value in zip(files, eers, strict=True) if value > 0.5):
        log.warning("%s: the EER is above 50 %%; a higher score must mean bona fide", path)
    return eers
