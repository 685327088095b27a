"""Scores test clips with cells' models, as `detect` would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from earwitness.corpora.manifest import Clip, locate
from earwitness.corpora.trials import read_trials
from earwitness.errors import DataError
from earwitness.evaluation.ranking import Floats
from earwitness.models.config import NetworkConfig
from earwitness.models.detector_scores import recording_score
from earwitness.models.folder import StoredModel
from earwitness.models.head_settings import POOLED_ROWS
from earwitness.models.readings import Readings
from earwitness.models.speaker_scores import pair_scores
from earwitness.models.taps import QUALITY
from earwitness.networks.backbone import Backbone
from earwitness.networks.stored_heads import StoredHeads, restore
from earwitness.tables import write_csv
from earwitness.tables.reading import read_table
from earwitness.tables.vocabulary import BONAFIDE, NONTARGET, SPOOF, TARGET, UNSCORED
from earwitness.training.examples import Example, stacked
from earwitness.training.learner import Learner
from earwitness.training.run import Run
from earwitness.training.tasks import are_human, speaker_trials
from earwitness.training.views import View

RMS_VIEWS = 16
CLIPS_HELD = 64


@dataclass(frozen=True)
class CellTrials:
    clips: NDArray[np.intp]
    """`[trials, 1]` for a detector, and `[trials, 2]` for speakers."""
    positive: NDArray[np.bool_]


class ListedClips(list[Clip]):
    """Those of a trial list, with its trials."""

    def __init__(self, path: Path, root: Path | None) -> None:
        listed = read_trials(path)
        if listed.target is None:
            raise DataError(f"{path}: a study needs a label for each trial")
        names = {name: n for n, name in enumerate(dict.fromkeys(listed.known + listed.questioned))}
        super().__init__(Clip(locate(root or path.parent, name), name) for name in names)
        pairs = [[names[name] for name in side] for side in (listed.known, listed.questioned)]
        self.trials = CellTrials(np.transpose(pairs), listed.target)


def trials(task: str, clips: Sequence[Clip]) -> CellTrials:
    if isinstance(clips, ListedClips):
        return clips.trials
    views = [View(clip) for clip in clips]
    if task == "detection":
        return CellTrials(np.arange(len(clips))[:, None], are_human(views))
    return CellTrials(*speaker_trials(views))


class CellScorer:
    def __init__(self, run: Run, model: StoredModel) -> None:
        self.run, self.model, config = run, model, model.config
        prefix = "detector.0." if config.detector else "speaker."
        owner = config.detector.members[0] if config.detector else config.speaker
        assert owner and isinstance(owner.network, NetworkConfig)
        backbone = None if run.cache else Backbone(owner.network.encoder, run.device)
        if backbone:
            restore(backbone, model.under(f"{prefix}backbone."), config.name)
        heads = StoredHeads(
            owner.network, model.under(prefix), config.name, scores=bool(config.detector)
        )
        members = heads.to(run.device).members
        self.learners = [Learner(head, run.taps, backbone, run.device) for head in members]

    @torch.no_grad()
    def feature_rms(self) -> float:
        """Of what the head reads from the encoder, before any normalisation, on training clips."""
        run, views = self.run, self.run.splits[0].train
        sample = [
            w for v in views[:: -(-len(views) // RMS_VIEWS)] for w in run.examples.to_score(v)
        ]
        learner = self.learners[0].eval()
        groups = [own.layers for own in learner.features(g for _, g in stacked(sample, run.device))]
        squares = torch.cat([group.square().mean((1, 2, 3)) for group in groups])
        # A mean and a deviation stand for the frames: their squares add up to the mean square.
        return float((squares.mean() * (2 if run.taps[0].form in POOLED_ROWS else 1)).sqrt())

    def write(self, path: Path, clips: Sequence[Clip], readings: Sequence[Readings | None]) -> None:
        """A file that is its own key for `evaluate`. A trial without speech has no score."""
        listed = trials(self.run.recipe.task, clips)
        header, words = ["id"], (SPOOF, BONAFIDE)
        if detector := self.model.config.detector:
            scores = np.array([recording_score(detector, [r]) if r else np.nan for r in readings])
        else:
            header, words = ["known", "questioned"], (NONTARGET, TARGET)
            scores = self._compare(readings, listed.clips)
        rows = zip(
            listed.clips,
            listed.positive.tolist(),
            np.ma.masked_invalid(scores).tolist(),
            strict=True,
        )
        write_csv(
            path,
            [*header, "label", "score"],
            (
                [*(clips[index].id for index in sides), words[positive], score]
                for sides, positive, score in rows
            ),
        )

    def read(
        self, windows_of: Callable[[View], list[Example]], views: Sequence[View]
    ) -> list[Readings | None]:
        scores = self.run.recipe.task == "detection"
        by_head = [learner.read(windows_of, views, scores=scores) for learner in self.learners]
        return [
            Readings(np.mean([one.outputs for one in found], 0), found[0].quality)
            if found[0]
            else None
            for found in zip(*by_head, strict=True)
        ]

    def _compare(self, readings: Sequence[Readings | None], pairs: NDArray[np.intp]) -> Floats:
        config, cohort = self.model.config.speaker, self.model.tensors.get("speaker.cohort")
        assert config
        vectors = [one.embedding() if one else None for one in readings]
        seconds = [one.seconds.sum() if one else 0 for one in readings]
        return pair_scores(config, cohort, vectors, seconds, pairs)


def read_together(
    scorers: Sequence[CellScorer], clips: Sequence[Clip]
) -> list[list[Readings | None]]:
    """What each reads of each clip. Frozen ones share one pass, of which nothing is kept."""
    run, views = scorers[0].run, list(map(View, clips))
    if not run.cache:
        return [one.read(one.run.examples.to_score, views) for one in scorers]
    taps = {QUALITY, *(tap for one in scorers for tap in one.run.taps)}
    found: list[list[Readings | None]] = [[] for _ in scorers]
    encoded = run.cache.encoded(views, taps)
    while part := list(islice(encoded, CLIPS_HELD)):
        for scorer, readings in zip(scorers, found, strict=True):
            own = [*scorer.run.taps, QUALITY]
            held: dict[View, list[Example]] = {
                v: [{tap: w[tap] for tap in own} for w in windows] for v, windows in part
            }
            readings += scorer.read(held.__getitem__, [view for view, _ in part])
    return found


def read_scores(path: Path) -> tuple[Floats, int]:
    """The scores that `CellScorer.write` wrote, and how many are stand-ins for a missing one."""
    table = read_table(path, ("label", "score"))
    missing = table.is_empty("score")
    return np.where(missing, UNSCORED, table.numbers("score")), int(missing.sum())
