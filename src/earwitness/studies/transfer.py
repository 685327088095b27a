"""A transfer study: its trainings, and the work of running and testing one."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from earwitness.audio.decoding import read_waveform
from earwitness.audio.degradations import at_speed
from earwitness.audio.speech import FRAME_SAMPLES
from earwitness.audio.waveform import Waveform
from earwitness.audio.windows import windows
from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.errors import DataError, UsageError
from earwitness.evaluation import metrics
from earwitness.evaluation.measures import DEFAULT_TARGET_PRIOR
from earwitness.files import replacing
from earwitness.models.readings import unit
from earwitness.models.speaker_scores import compare
from earwitness.studies.design import Population, TrialSet, Voices
from earwitness.studies.estimates import Load
from earwitness.studies.features import CPU, Encoding, Encodings, in_passes
from earwitness.studies.identity import Settler, Viewers, digest
from earwitness.studies.results import write_result
from earwitness.studies.runner import Chore
from earwitness.studies.shift import centroids, shift
from earwitness.studies.spec import EmbeddingSteps, TransferSpec
from earwitness.training import checks
from earwitness.training.examples import LiveExamples
from earwitness.training.learner import Learner
from earwitness.training.recipe import Recipe
from earwitness.training.run import Run
from earwitness.training.views import View, Viewer
from earwitness.workers import Workers

RESULT_FILE, SCORES_FILE = "result.json", "scores.npz"
Pair = tuple[str, str]
Mix = tuple[tuple[str, int], ...]
"""The languages of a training set, and how many speakers each gives."""


@dataclass(frozen=True)
class TransferData:
    sets: Mapping[str, TrialSet]
    bilinguals: Mapping[Pair, tuple[Voices, Voices]]
    steps: EmbeddingSteps
    viewers: Viewers = field(default_factory=Viewers)


@dataclass(frozen=True)
class TransferTraining:
    mix: Mix
    draw: int
    recipe: Recipe
    clips: Sequence[Clip]
    sets: Sequence[str]
    """The trial sets to score."""
    shifts: bool
    folder: Path = Path()

    @property
    def data_name(self) -> str:
        return " + ".join(f"{language} x {speakers}" for language, speakers in self.mix)

    @property
    def name(self) -> str:
        return f"{self.data_name}, draw={self.draw}, seed={self.recipe.seed}"

    @property
    def done(self) -> bool:
        return (self.folder / RESULT_FILE).exists()


def within(pair: Pair, language: str) -> str:
    """The trials in one language of those who speak both of `pair`."""
    return f"{pair[0]}/{pair[1]} bilinguals in {language}"


def across(pair: Pair) -> str:
    return f"{pair[0]}/{pair[1]} bilinguals across"


def all_within(language: str) -> str:
    return f"all bilinguals in {language}"


class TransferStudy:
    def __init__(self, spec: TransferSpec, output: Path, workers: Workers) -> None:
        self.spec, self.output, self.workers = spec, output, workers
        recipe = spec.recipe_for({})
        if recipe.task != "speaker" or recipe.keep != "last" or recipe.data.folds or spec.dev:
            raise UsageError(
                f'{spec.title}: a transfer study needs a recipe with task = "speaker" and '
                'keep = "last", and takes no development data'
            )
        pool, held_out = ([c for p in ps for c in _read(p)] for ps in (spec.train, spec.test))
        self.population = Population(spec.design, spec.languages, pool, held_out)
        self.drawn = {
            (language, draw): self.population.draw(language, draw)
            for language, draw in product(spec.languages, range(1, spec.draws + 1))
        }
        bilinguals = self.population.bilinguals()
        self.data = TransferData(self._trial_sets(bilinguals), bilinguals, spec.embedding)
        if spec.embedding != EmbeddingSteps():  # the cache holds clips as they are
            recipe = recipe.model_copy(
                update={"cache": recipe.cache.model_copy(update={"enabled": False})}
            )
        self.recipe = Settler(workers)(spec.pinned(recipe))
        self._set_digests = {
            name: digest(self._digest(one.clips), one.pairs.tolist())
            for name, one in self.data.sets.items()
        }
        self.cells = [
            training
            for draw in range(1, spec.draws + 1)
            for mix, sets in self._mixes().items()
            for training in self._trainings(mix, sets, draw)
        ]
        self.cells.sort(key=lambda cell: (cell.draw, spec.seeds.index(cell.recipe.seed)))

    @property
    def sizes(self) -> list[int]:
        """The numbers of speakers on the learning curves."""
        design = self.spec.design
        return sorted({design.speakers, 2 * design.speakers, *design.curve})

    def mix(self, target: str, donor: str | None = None) -> Mix:
        """The baseline of `target`, or that with a donor's speakers added."""
        speakers = self.spec.design.speakers
        if target == donor:
            return ((target, 2 * speakers),)
        return tuple((name, speakers) for name in sorted(filter(None, [target, donor])))

    def _trial_sets(self, bilinguals: Mapping[Pair, tuple[Voices, Voices]]) -> dict[str, TrialSet]:
        trials, everyone = self.population.trials, dict[str, dict[str, Sequence[Clip]]]()
        sets: list[TrialSet | None] = [*self.population.standard.values()]
        for pair, sides in bilinguals.items():
            sets.append(trials(across(pair), *sides))
            for language, side in zip(pair, sides, strict=True):
                sets.append(trials(within(pair, language), side))
                everyone.setdefault(language, {}).update(side)
        sets += [trials(all_within(language), voices) for language, voices in everyone.items()]
        return {one.name: one for one in sets if one}

    def _mixes(self) -> dict[Mix, list[str]]:
        """Each training set once, with its trials: one on two languages serves both as target."""
        languages, standard = self.spec.languages, self.population.standard
        mixes: dict[Mix, list[str]] = {
            ((name, size),): [standard[name].name] for name in languages for size in self.sizes
        }
        for pair in combinations(languages, 2):
            mixes[self.mix(*pair)] = [standard[name].name for name in pair]
            if all(within(pair, name) in self.data.sets for name in pair):
                for target, donor in product(pair, (None, *pair)):
                    mixes[self.mix(target, donor)].append(within(pair, target))
        first = self.mix(languages[0])
        others = self.data.sets.keys() - {one.name for one in standard.values()}
        mixes[first] = sorted({*mixes[first], *others})
        return mixes

    def _trainings(self, mix: Mix, sets: list[str], draw: int) -> Iterator[TransferTraining]:
        clips = [c for name, size in mix for own in self.drawn[name, draw][:size] for c in own]
        shifts = mix == self.mix(self.spec.languages[0])
        cell = TransferTraining(mix, draw, self.recipe, clips, sets, shifts)
        tested = [self._set_digests[name] for name in sets], self._digest(_shifted(cell, self.data))
        key = digest(self._digest(clips), sets, tested, self.data.steps.model_dump())
        for seed in self.spec.seeds:
            recipe = self.recipe.model_copy(update={"seed": seed})
            folder = self.output / "cells" / digest(key, self.data.viewers.recipe_digest(recipe))
            yield replace(cell, recipe=recipe, folder=folder)

    def _digest(self, clips: Sequence[Clip]) -> str:
        return self.data.viewers.clips_digest(self.recipe, clips)

    @cached_property
    def _pending(self) -> list[tuple[TransferTraining, int, Encoding | None]]:
        """With the number of training views. Draws that come out the same share one training."""
        passes, pending = Encodings(self.data.viewers), []
        for cell in {cell.folder: cell for cell in self.cells if not cell.done}.values():
            views = self.data.viewers.run(cell.recipe, [cell.clips], [], CPU).views
            source = passes.want(cell.recipe, [*views, *map(View, _tested(cell, self.data))])
            pending.append((cell, len(views), source))
        return pending

    def states(self) -> Iterator[tuple[str, str]]:
        return ((cell.name, "kept" if cell.done else "new") for cell in self.cells)

    def failures(self, causes: Mapping[Path, str]) -> Iterator[tuple[str, str]]:
        return ((cell.name, causes[cell.folder]) for cell in self.cells if not cell.done)

    def loads(self) -> Iterator[Load]:
        for cell, views, source in self._pending:
            scored = len(_tested(cell, self.data)) * len(self.data.steps.speeds)
            trained = cell.recipe.epochs * views
            yield Load(cell.recipe, source, trained, scored, cell.clips, keeps_model=False)

    def tasks(self) -> dict[Chore, Sequence[Path]]:
        """With the folder that each one fills."""
        used = (c for cell, _, _ in self._pending for c in (*cell.clips, *_tested(cell, self.data)))
        checks.require_readable(list(dict.fromkeys(used)))
        work = [(source, Chore(c.name, partial(_complete, c))) for c, _, source in self._pending]
        folders = {
            task: [c.folder] for (_, task), (c, _, _) in zip(work, self._pending, strict=True)
        }
        return {task: folders.get(task, ()) for task in in_passes(work, self.workers.slots)}


def _read(path: Path) -> list[Clip]:
    clips = read_manifest(path)
    for column in "speaker", "language":
        if not any(getattr(clip, column) for clip in clips):
            raise DataError(f"{path}: a transfer study needs a {column} column")
    return clips


def _shifted(cell: TransferTraining, data: TransferData) -> list[Clip]:
    sides = [side for both in data.bilinguals.values() for side in both if cell.shifts]
    return [clip for side in sides for own in side.values() for clip in own]


def _tested(cell: TransferTraining, data: TransferData) -> list[Clip]:
    clips = [clip for name in cell.sets for clip in data.sets[name].clips]
    return list(dict.fromkeys([*clips, *_shifted(cell, data)]))


class _Retouched(Viewer):
    """Hears a whole clip without its quiet edges, at the view's speed."""

    def __init__(self, plain: Viewer, trim_db: float | None) -> None:
        super().__init__(plain.windowing, plain.crop, plain.augmenter)
        self.trim_db = trim_db

    def __call__(self, view: View) -> list[Waveform]:
        waveform = read_waveform(view.clip.source)
        if len(waveform) >= FRAME_SAMPLES:
            waveform = trimmed(waveform, self.trim_db) if self.trim_db else waveform
            waveform = waveform if view.speed == 1 else at_speed(waveform, view.speed)
        return [window.samples for window in windows([waveform], self.windowing)]


def trimmed(waveform: Waveform, below_db: float) -> Waveform:
    """From the first to the last frame that is within `below_db` of the loudest."""
    starts = np.arange(0, len(waveform), FRAME_SAMPLES)
    power = np.add.reduceat(np.square(waveform), starts)
    loud = starts[power >= power.max() * 10 ** (-below_db / 10)]
    return waveform[loud[0] : loud[-1] + FRAME_SAMPLES]


def embed(
    run: Run, learner: Learner, clips: Sequence[Clip], steps: EmbeddingSteps
) -> dict[Clip, NDArray[np.float32]]:
    """Unit embeddings of the clips that hold enough audio."""
    examples = run.examples
    if run.cache:
        run.cache.fill([View(clip) for clip in clips], run.taps)
    elif steps != EmbeddingSteps():
        examples = LiveExamples(_Retouched(run.viewer, steps.trim_db))
    by_speed = [
        learner.read(examples.to_score, [View(clip, speed=speed) for clip in clips], scores=False)
        for speed in steps.speeds
    ]
    return {
        clip: unit(np.mean(vectors, axis=0))
        for clip, *found in zip(clips, *by_speed, strict=True)
        if (vectors := [one.embedding() for one in found if one])
    }


def _complete(cell: TransferTraining, device: torch.device, data: TransferData) -> None:
    """The model is not kept: thousands of tuned encoders would fill any disk."""
    run = data.viewers.run(cell.recipe, [cell.clips], [], device)
    with tempfile.TemporaryDirectory() as scratch:
        learner = run.fit(Path(scratch))
    vectors = embed(run, learner, _tested(cell, data), data.steps)
    arrays: dict[str, Any] = {name: _scores(data.sets[name], vectors) for name in cell.sets}
    result: dict[str, Any] = {
        "sets": {name: _measures(data.sets[name], arrays[name]) for name in cell.sets},
        "shifts": [],
    }
    for pair, sides in data.bilinguals.items() if cell.shifts else ():
        heard = (
            [[vectors[clip] for clip in side[speaker] if clip in vectors] for side in sides]
            for speaker in sides[0]
        )
        if both := [(np.array(one), np.array(other)) for one, other in heard if one and other]:
            result["shifts"].append({"languages": pair, **asdict(shift(both))})
            arrays[f"{pair[0]}/{pair[1]} centroids"] = centroids(both)
    with replacing(cell.folder / SCORES_FILE) as partial_file:
        np.savez(partial_file, allow_pickle=False, **arrays)
    write_result(cell.folder / RESULT_FILE, result)


def _scores(trials: TrialSet, vectors: Mapping[Clip, NDArray[np.float32]]) -> NDArray[np.float32]:
    """Cosines; NaN for a trial with a clip that was too short."""
    blank = np.full_like(next(iter(vectors.values()), np.zeros(1)), np.nan)
    stacked = np.array([vectors.get(clip, blank) for clip in trials.clips])
    return compare(stacked, trials.pairs, None, 0).astype(np.float32)


def _measures(trials: TrialSet, scores: NDArray[np.float32]) -> dict[str, float | None]:
    scored = np.isfinite(scores)
    kinds = scores[scored & trials.target], scores[scored & ~trials.target]
    found: dict[str, float | None] = dict.fromkeys(("eer", "min_dcf", "auc"))
    if all(map(len, kinds)):
        costs = metrics.Costs.at_prior(DEFAULT_TARGET_PRIOR)
        found["eer"], found["auc"] = metrics.eer(*kinds), metrics.auc(*kinds)
        found["min_dcf"] = metrics.min_dcf(*kinds, costs)
    return found | {"trials": len(scores), "unscored": int((~scored).sum())}
