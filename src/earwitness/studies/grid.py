"""A grid study: its data, its cells, and the work of training and scoring one."""

import itertools
import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.errors import DataError, EarwitnessError, UsageError
from earwitness.models.folder import read_model
from earwitness.studies import cell_scores
from earwitness.studies.estimates import Load
from earwitness.studies.features import CPU, Encoding, Encodings, in_passes
from earwitness.studies.identity import Settler, Viewers, digest
from earwitness.studies.results import write_result
from earwitness.studies.runner import Chore
from earwitness.studies.spec import GridSpec
from earwitness.tables.reading import read_table
from earwitness.tables.table import examples
from earwitness.tables.vocabulary import PATH_COLUMNS
from earwitness.training import checks
from earwitness.training.folds import assign_folds
from earwitness.training.recipe import Recipe
from earwitness.training.sampling import balanced
from earwitness.training.views import View
from earwitness.workers import Workers

log = logging.getLogger("earwitness")
SUMMARY_FILE = "summary.json"


@dataclass(frozen=True)
class GridData:
    train: Sequence[Sequence[Clip]]
    dev: Sequence[Clip]
    tests: Mapping[str, Sequence[Clip]]
    viewers: Viewers = field(default_factory=Viewers)


@dataclass(frozen=True)
class GridTraining:
    """One model, which several cells may share, and the files of its scores on each test set."""

    recipe: Recipe
    folder: Path
    scores: Mapping[str, Path] = field(default_factory=dict)
    start: "GridTraining | None" = None

    @property
    def trained(self) -> bool:
        return (self.folder / SUMMARY_FILE).exists()

    @property
    def unscored(self) -> list[str]:
        return [name for name, path in self.scores.items() if not path.exists()]

    @property
    def done(self) -> bool:
        return self.trained and not self.unscored


@dataclass
class Cell:
    values: Mapping[str, Any]
    """One for each axis."""
    seed: int
    recipe: Recipe
    """As the spec has it, before its encoder is pinned."""
    training: GridTraining | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return ", ".join(
            [*(f"{k}={shown(v)}" for k, v in self.values.items()), f"seed={self.seed}"]
        )


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


class GridStudy:
    def __init__(self, spec: GridSpec, output: Path, workers: Workers) -> None:
        self.spec, self.output, self.workers = spec, output, workers
        self.cells = list(_cells(spec))
        if len(tasks := {cell.recipe.task for cell in self.cells}) > 1:
            raise UsageError(f"{spec.title}: detectors and speaker heads cannot share a grid")
        (self.task,) = tasks
        folded = all(cell.recipe.data.folds or cell.recipe.keep == "last" for cell in self.cells)
        self.data = _read(spec, self.task, needs_dev=not folded or bool(spec.select))
        self._digests: dict[str, str] = {}
        self._planned: dict[Recipe, list[View]] = {}
        settle, errors = Settler(workers), []
        for cell in self.cells:
            try:
                cell.training = self._training(settle(spec.pinned(cell.recipe)), scored=True)
            except EarwitnessError as error:
                cell.error = str(error)
                errors.append(error)
        if len(errors) == len(self.cells):
            raise errors[0]
        for cell in self.cells:
            if cell.error:
                log.error("%s failed: %s", cell.name, cell.error)

    def _training(self, recipe: Recipe, *, scored: bool) -> GridTraining:
        data, viewers = self.data, self.data.viewers
        if not self._digests:
            lists = [viewers.clips_digest(recipe, clips) for clips in (*data.train, data.dev)]
            tests = {name: viewers.clips_digest(recipe, c) for name, c in data.tests.items()}
            for name, clips in data.tests.items():
                if isinstance(clips, cell_scores.ListedClips):
                    listed = clips.trials.clips.tolist(), clips.trials.positive.tolist()
                    tests[name] = digest(tests[name], listed)
            self._digests = tests | {"": digest(lists)}
        self._views(recipe)  # refuses a head or weights that do not fit
        folder = self.output / "cells" / digest(viewers.recipe_digest(recipe), self._digests[""])
        # A stored file without this mark lacks the half windows, and its cell is scored again.
        halved = recipe.head.form == "units" and recipe.calibration.splice_prior
        end = "-halves.csv" if halved else ".csv"
        scores = {
            name: folder / f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)}-{self._digests[name][:8]}{end}"
            for name in data.tests
            if scored
        }
        first = recipe.first_stage()
        start = self._training(first, scored=False) if first else None
        return GridTraining(recipe, folder, scores, start)

    def _views(self, recipe: Recipe) -> list[View]:
        key = recipe.model_copy(update={"seed": 0})
        if key not in self._planned:
            views = self.data.viewers.run(recipe, self.data.train, self.data.dev, CPU).views
            self._planned[key] = next((v for v in self._planned.values() if v == views), views)
        return self._planned[key]

    @cached_property
    def _pending(self) -> dict[Path, tuple[str, GridTraining, Encoding | None]]:
        """By folder. A first stage that is no cell of its own is trained, but not scored."""
        named = {c.training.folder: (c.name, c.training) for c in self.cells if c.training}
        for name, training in list(named.values()):
            if (start := training.start) and not training.trained:
                named.setdefault(start.folder, (f"First stage of {name}", start))
        passes, pending = Encodings(self.data.viewers), {}
        for folder, (name, training) in named.items():
            if not training.done:
                views = [] if training.trained else self._views(training.recipe)
                pending[folder] = name, training, passes.want(training.recipe, views)
        return pending

    def states(self) -> Iterator[tuple[str, str]]:
        for cell in self.cells:
            kept = cell.training and cell.training.done
            yield cell.name, "failed" if cell.error else "kept" if kept else "new"

    def failures(self, causes: Mapping[Path, str]) -> Iterator[tuple[str, str]]:
        for cell in self.cells:
            if not cell.training or not cell.training.done:
                yield cell.name, causes[cell.training.folder] if cell.training else str(cell.error)

    def loads(self) -> Iterator[Load]:
        for _, training, source in self._pending.values():
            recipe = training.recipe
            scored = sum(len(self.data.tests[name]) for name in training.unscored)
            trained = 0
            if not training.trained:
                dev = len(self.data.dev)
                trained = recipe.epochs * (len(self._views(recipe)) - dev)
                trained *= max(1, recipe.data.folds - 1) if not dev and recipe.cached else 1
                scored += recipe.epochs * dev
            sample = next(iter(self.data.tests.values()), self.data.train[0])
            tested = {name: len(self.data.tests[name]) for name in training.unscored}
            yield Load(recipe, source, trained, scored, sample, not training.trained, tested)

    def tasks(self) -> dict[Chore, Sequence[Path]]:
        """With the folders that each one helps to fill."""
        self._check()
        pending = self._pending
        own = {
            folder: Chore(name, partial(_train, training))
            for folder, (name, training, _) in pending.items()
            if not training.trained
        }
        for folder, task in own.items():
            if (start := pending[folder][1].start) and not start.trained:
                task.needs.append(own[start.folder])
        work = [(pending[folder][2], task) for folder, task in own.items()]
        folders: dict[Chore, Sequence[Path]] = {task: [folder] for folder, task in own.items()}
        sharing: dict[tuple[object, str], list[GridTraining]] = defaultdict(list)
        for folder, (_, training, source) in pending.items():
            for test in training.unscored:
                sharing[source or folder, test].append(training)
        tasks = in_passes(work, self.workers.slots)
        for (_, test), trainings in sharing.items():
            name = f"Score {test} with {trainings[0].recipe.encoder.name}"
            after = [own[one.folder] for one in trainings if one.folder in own]
            tasks.append(Chore(name, partial(_score, trainings, test), after=after))
            folders[tasks[-1]] = [one.folder for one in trainings]
        return {task: folders.get(task, ()) for task in tasks}

    def _check(self) -> None:
        """Once for the study, on a cell that has yet to be trained."""
        data = self.data
        recipes = [t.recipe for _, t, _ in self._pending.values() if not t.trained]
        if recipes:
            data.viewers.run(recipes[0], data.train, data.dev, CPU).check()
        for note in self.overlaps:
            log.warning("%s", note)

    @cached_property
    def overlaps(self) -> list[str]:
        """Test clips whose bytes are among the training or development data."""
        data = self.data
        recipe = next(cell.training.recipe for cell in self.cells if cell.training)
        content = data.viewers.of(recipe).digest
        heard = {content(clip) for clips in (*data.train, data.dev) for clip in clips}
        return [
            f"{name} shares {len(ids)} clips with the training or development data "
            f"({examples(ids, len(ids))}), so its error rates are too hopeful."
            for name, clips in data.tests.items()
            if (ids := [clip.id for clip in clips if content(clip) in heard])
        ]


def _cells(spec: GridSpec) -> Iterator[Cell]:
    axes = {key: [None] if values == "all" else values for key, values in spec.grid.items()}
    for chosen in itertools.product(*axes.values()):
        values = dict(zip(axes, chosen, strict=True))
        depths: list[dict[str, int]] = [{}]
        if spec.grid.get("encoder.depth") == "all":
            layers = spec.pinned(spec.recipe_for(values)).encoder.depth or 0
            depths = [{"encoder.depth": depth} for depth in range(1, layers + 1)]
        for depth, seed in itertools.product(depths, spec.seeds):
            yield Cell(values | depth, seed, spec.recipe_for(values | depth | {"seed": seed}))


def _read(spec: GridSpec, task: str, *, needs_dev: bool) -> GridData:
    def read(path: Path) -> list[Clip]:
        checks.require_fit(clips := read_manifest(path), task, path)
        return clips

    def sampled(clips: list[Clip], size: int) -> list[Clip]:
        if size and task != "detection":
            raise UsageError("sample is for detectors; shorten a list of speakers yourself")
        return [view.clip for view in balanced(clips, size, 1)] if size else clips

    train, dev = [read(path) for path in spec.train], read(spec.dev) if spec.dev else []
    if needs_dev and not dev:
        fold_of = assign_folds([clip for clips in train for clip in clips], spec.holdout)
        dev = [clip for clips in train for clip in clips if not fold_of[clip]]
        train = [[clip for clip in clips if fold_of[clip]] for clips in train]
        log.info(
            "Held out %d training clips as development data, by generator and speaker", len(dev)
        )
    tests = {}
    for name, path in _named(spec.test).items():
        is_listed = task == "speaker" and _is_trial_list(path)
        tests[name] = (
            cell_scores.ListedClips(path, spec.root)
            if is_listed
            else sampled(read(path), spec.sample.test)
        )
        if len({*cell_scores.trials(task, tests[name]).positive.tolist()}) < 2:
            need = "bonafide and spoof clips" if task == "detection" else "both kinds of trial"
            raise DataError(f"{path}: a test set needs {need}")
    dev = sampled(dev, spec.sample.dev)
    if not tests:
        if not dev:
            raise UsageError(f"{spec.title}: needs a test set (--test)")
        log.warning("no test set (--test) was given, so the development data are scored")
        tests["development"] = dev
    return GridData(train, dev, tests)


def _is_trial_list(path: Path) -> bool:
    table = read_table(path, (*PATH_COLUMNS, "known", "questioned", "label"))
    return not (table.has_header and table.find(*PATH_COLUMNS))


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """By their stems, or by their whole paths where two stems are the same."""
    paths = list(dict.fromkeys(paths))
    stems = [path.stem for path in paths]
    return {path.stem if stems.count(path.stem) == 1 else str(path): path for path in paths}


def _train(training: GridTraining, device: torch.device, data: GridData) -> None:
    recipe, folder = training.recipe, training.folder
    if start := training.start:
        origin = recipe.warm_start.model_copy(update={"model": str(start.folder / "model")})
        recipe = recipe.model_copy(update={"warm_start": origin})
    run = data.viewers.run(recipe, data.train, data.dev, device)
    scorer = cell_scores.CellScorer(run, run.train(folder / "model", overwrite=True))
    rate = _development_eer(folder / "model/metrics.jsonl", run.recipe.keep)
    write_result(folder / SUMMARY_FILE, {"dev_eer": rate, "feature_rms": scorer.feature_rms()})


def _score(trainings: list[GridTraining], test: str, device: torch.device, data: GridData) -> None:
    """One pass over a test set, for all the models that could be trained."""
    scorers = {
        one.scores[test]: cell_scores.CellScorer(
            data.viewers.run(one.recipe, data.train, data.dev, device),
            read_model(one.folder / "model"),
        )
        for one in trainings
        if one.trained
    }
    found = cell_scores.read_together(list(scorers.values()), data.tests[test]) if scorers else []
    for (path, scorer), readings in zip(scorers.items(), found, strict=True):
        scorer.write(path, data.tests[test], readings)


def _development_eer(history: Path, keep: str) -> float | None:
    """Of the epoch that was kept; the mean, if there are folds."""
    folds: dict[int, list[float]] = {}
    for row in map(json.loads, history.read_text().splitlines()):
        if row["dev_eer"] is not None:
            folds.setdefault(row["fold"], []).append(row["dev_eer"])
    kept = [min(rates) if keep == "best" else rates[-1] for rates in folds.values()]
    return sum(kept) / len(kept) if kept else None
