"""Scores test clips with a cell's model, through the feature cache, as `detect` would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from earwitness.corpora.manifest import Clip
from earwitness.evaluation.ranking import Floats
from earwitness.models.config import NetworkConfig
from earwitness.models.detector_scores import recording_score
from earwitness.models.folder import StoredModel
from earwitness.models.head_settings import POOLED_ROWS
from earwitness.models.readings import Readings
from earwitness.models.speaker_scores import pair_scores
from earwitness.networks.backbone import Backbone
from earwitness.networks.stored_heads import StoredHeads, restore
from earwitness.tables import write_csv
from earwitness.tables.reading import read_table
from earwitness.tables.vocabulary import BONAFIDE, NONTARGET, SPOOF, TARGET, UNSCORED
from earwitness.training.examples import stacked
from earwitness.training.learner import Learner
from earwitness.training.run import Run
from earwitness.training.tasks import are_human, speaker_trials
from earwitness.training.views import View

RMS_VIEWS = 16


@dataclass(frozen=True)
class CellTrials:
    clips: NDArray[np.intp]
    """`[trials, 1]` for a detector, and `[trials, 2]` for speakers."""
    positive: NDArray[np.bool_]


def trials(task: str, clips: Sequence[Clip]) -> CellTrials:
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
        groups = [learner.features(group).layers for _, group in stacked(sample, run.device)]
        squares = torch.cat([group.square().mean((1, 2, 3)) for group in groups])
        # A mean and a deviation stand for the frames: their squares add up to the mean square.
        return float((squares.mean() * (2 if run.taps[0].form in POOLED_ROWS else 1)).sqrt())

    def write(self, path: Path, clips: Sequence[Clip]) -> None:
        """A file that is its own key for `evaluate`. A trial without speech has no score."""
        listed, readings = trials(self.run.recipe.task, clips), self._read(clips)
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

    def _read(self, clips: Sequence[Clip]) -> list[Readings | None]:
        run, views = self.run, [View(clip) for clip in clips]
        if run.cache:
            run.cache.fill(views, run.taps)
        scores = run.recipe.task == "detection"
        by_head = [learner.read(run.examples, views, scores=scores) for learner in self.learners]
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


def read_scores(path: Path) -> tuple[Floats, int]:
    """The scores that `CellScorer.write` wrote, and how many are stand-ins for a missing one."""
    table = read_table(path, ("label", "score"))
    missing = table.is_empty("score")
    return np.where(missing, UNSCORED, table.numbers("score")), int(missing.sum())
