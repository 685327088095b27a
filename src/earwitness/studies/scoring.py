"""Scores test clips with a cell's model, through the feature cache, as `detect` would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from earwitness.corpora.manifest import Clip
from earwitness.evaluation.ranking import Floats
from earwitness.models.backbone import Backbone
from earwitness.models.comparison import compare, pair_measures
from earwitness.models.config import NetworkConfig
from earwitness.models.folder import StoredModel
from earwitness.models.heads.settings import POOLED_ROWS
from earwitness.models.network import Heads, restore
from earwitness.models.scoring import Readings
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
class Trials:
    clips: NDArray[np.intp]
    """`[trials, 1]` for a detector, and `[trials, 2]` for speakers."""
    positive: NDArray[np.bool_]


def trials(task: str, clips: Sequence[Clip]) -> Trials:
    views = [View(clip) for clip in clips]
    if task == "detection":
        return Trials(np.arange(len(clips))[:, None], are_human(views))
    return Trials(*speaker_trials(views))


class Scorer:
    def __init__(self, run: Run, model: StoredModel) -> None:
        self.run, self.model, config = run, model, model.config
        prefix = "detector.0." if config.detector else "speaker."
        owner = config.detector.members[0] if config.detector else config.speaker
        assert owner and isinstance(owner.network, NetworkConfig)
        backbone = None if run.cache else Backbone(owner.network.encoder, run.device)
        if backbone:
            restore(backbone, model.under(f"{prefix}backbone."), config.name)
        heads = Heads(owner.network, model.under(prefix), config.name, scores=bool(config.detector))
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
            (member,) = detector.members
            raw = [r.score(member.adjustment, member.splice_prior) if r else 0 for r in readings]
            scores = detector.calibration.apply(np.array(raw, np.float64))
        else:
            header, words = ["known", "questioned"], (NONTARGET, TARGET)
            scores = self._compare(readings, listed.clips)
        heard = map(all, np.array([one is not None for one in readings])[listed.clips])
        rows = zip(listed.clips, listed.positive.tolist(), scores.tolist(), heard, strict=True)
        write_csv(
            path,
            [*header, "label", "score"],
            (
                [*(clips[index].id for index in sides), words[positive], score if real else None]
                for sides, positive, score, real in rows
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
        config, filler = self.model.config.speaker, next(filter(None, readings), None)
        assert config
        if not filler:
            return np.zeros(len(pairs))
        vectors = np.array([(one or filler).embedding() for one in readings])
        seconds = np.array([(one or filler).seconds.sum() for one in readings])
        scores = compare(
            vectors, pairs, self.model.tensors.get("speaker.cohort"), config.cohort_top
        )
        adjusted = config.adjustment.apply(scores, pair_measures(seconds, pairs))
        return config.calibration.apply(adjusted)


def read_scores(path: Path) -> tuple[Floats, int]:
    """The scores of a file from `Scorer.write`, and how many are stand-ins for a missing one."""
    table = read_table(path, ("label", "score"))
    missing = table.is_empty("score")
    return np.where(missing, UNSCORED, table.numbers("score")), int(missing.sum())
