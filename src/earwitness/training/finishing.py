"""Calibrates a trained network on what it did not train on, and makes a stored model of it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from earwitness.evaluation.calibration import (
    SPEAKER_TARGETS,
    Calibration,
    Targets,
    fit_adjustment,
    fit_calibration,
    held_back,
)
from earwitness.models.config import (
    DetectorConfig,
    Member,
    ModelConfig,
    NetworkConfig,
    SpeakerConfig,
)
from earwitness.models.detector_scores import member_score
from earwitness.models.folder import StoredModel, Tensors, prefixed
from earwitness.models.readings import MEASURES, Readings
from earwitness.models.speaker_scores import compare, pair_measures
from earwitness.training.recipe import Recipe
from earwitness.training.tasks import are_human, speaker_trials
from earwitness.training.views import View

FEWEST_FOR_CONDITIONS = 200  # of each class
COHORT_SIZE = 1000


def detector(
    recipe: Recipe,
    network: NetworkConfig,
    tensors: Tensors,
    views: Sequence[View],
    readings: Sequence[Readings],
    adapted: DetectorConfig | None = None,
) -> StoredModel:
    """`adapted` is the detector that this one went on from. It decides what few clips cannot."""
    settings, human = recipe.calibration, are_human(views)
    member = Member(network=network, splice_prior=settings.splice_prior)
    if adapted:
        member = member.model_copy(update={"adjustment": adapted.members[0].adjustment})
    if settings.conditions and _plenty(human):
        counts = np.array([len(one.outputs) for one in readings])
        quality = np.concatenate([one.quality for one in readings])
        adjustment = fit_adjustment(
            np.concatenate([one.raw_scores for one in readings]),
            dict(zip(MEASURES, quality.T, strict=True)),
            human.repeat(counts),
            1 / counts.repeat(counts),
        )
        member = member.model_copy(update={"adjustment": adjustment})
    calibration = Calibration()
    if views:
        scores = [member_score(member, one) for one in readings]
        targets = settings.targets or Targets()
        calibration = fit_calibration(scores, human, targets)
        if adapted:
            clips = Counter(clip.label for clip in {view.clip for view in views})
            sizes = clips["bonafide"], clips["spoof"]
            stood = adapted.calibration.thresholds
            calibration = held_back(calibration, stood, targets, scores, human, sizes)
    config = DetectorConfig(members=(member,), calibration=calibration)
    return StoredModel(
        ModelConfig(name=recipe.name, detector=config), prefixed("detector.0.", tensors)
    )


def speaker_model(
    recipe: Recipe,
    network: NetworkConfig,
    tensors: Tensors,
    views: Sequence[View],
    readings: Sequence[Readings],
) -> StoredModel:
    settings, config = recipe.calibration, SpeakerConfig(network=network)
    if views:
        pairs, target = speaker_trials(views)
        vectors = np.array([one.embedding() for one in readings])
        scores = compare(vectors, pairs, tensors.get("cohort"), settings.cohort_top)
        measures = pair_measures(np.array([one.seconds.sum() for one in readings]), pairs)
        # Each corpus counts equally, lest one whose speakers never change room set the scale.
        kinds = [
            (views[a].clip.columns.get("corpus"), t)
            for (a, _), t in zip(pairs, target, strict=True)
        ]
        counts = Counter(kinds)
        adjustment, weights = config.adjustment, [1 / counts[kind] for kind in kinds]
        if settings.conditions and _plenty(target):
            adjustment = fit_adjustment(scores, measures, target, weights)
        scores = adjustment.apply(scores, measures)
        config = SpeakerConfig(
            network=network,
            cohort_top=settings.cohort_top if "cohort" in tensors else 0,
            adjustment=adjustment,
            calibration=fit_calibration(
                scores, target, settings.targets or SPEAKER_TARGETS, weights
            ),
        )
    return StoredModel(ModelConfig(name=recipe.name, speaker=config), prefixed("speaker.", tensors))


def cohort_views(train: Sequence[View]) -> list[View]:
    own_voices = [view for view in train if view.speed == 1]
    order = np.random.default_rng(0).permutation(len(own_voices))
    return [own_voices[index] for index in order[:COHORT_SIZE]]


def cohort(readings: Sequence[Readings | None]) -> np.ndarray:
    return np.array([one.embedding() for one in readings if one], np.float16)


def _plenty(positive: np.ndarray) -> bool:
    return bool(min(positive.sum(), (~positive).sum()) >= FEWEST_FOR_CONDITIONS)
