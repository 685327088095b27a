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
from earwitness.models.speaker_scores import pair_measures, raw_scores
from earwitness.training.recipe import CalibrationSettings, Recipe
from earwitness.training.tasks import are_human, corpus_numbers, speaker_trials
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
    member = Member(
        network=network, splice_prior=settings.splice_prior, long_gain=settings.long_gain
    )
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
        degraded = [view.channel is not None for view in views] if settings.channels else None
        calibration = fit_calibration(scores, human, targets, groups=degraded)
        if adapted:
            clips = Counter(clip.label for clip in {view.clip for view in views})
            sizes = clips["bonafide"], clips["spoof"]
            stood = adapted.calibration.thresholds
            calibration = held_back(calibration, stood, targets, scores, human, sizes)
    config = DetectorConfig(
        members=(member,), calibration=calibration, stretches=settings.stretches
    )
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
    config = SpeakerConfig(network=network)
    if views:
        vectors = np.array([one.embedding() for one in readings])
        seconds = np.array([one.seconds.sum() for one in readings])
        cohort = tensors.get("cohort")
        config = calibrated_speaker(network, cohort, recipe.calibration, views, vectors, seconds)
    return StoredModel(ModelConfig(name=recipe.name, speaker=config), prefixed("speaker.", tensors))


def calibrated_speaker(
    network: NetworkConfig,
    cohort: np.ndarray | None,
    settings: CalibrationSettings,
    views: Sequence[View],
    vectors: np.ndarray,
    seconds: np.ndarray,
) -> SpeakerConfig:
    top = 0 if cohort is None else settings.cohort_top
    config = SpeakerConfig(
        network=network, cohort_top=top, likeness=settings.likeness, growth=settings.growth
    )
    pairs, target = speaker_trials(views)
    scores, measures = raw_scores(config, cohort, vectors, pairs), pair_measures(seconds, pairs)
    # Each corpus counts equally, lest one whose speakers never change room set the scale.
    corpora = corpus_numbers(views)[pairs[:, 0]]
    kinds = 2 * corpora + target
    adjustment, weights = config.adjustment, 1 / np.bincount(kinds)[kinds]
    if settings.conditions and _plenty(target):
        adjustment = fit_adjustment(scores, measures, target, weights)
    groups = None
    if settings.channels:  # for each corpus and channel: on both sides, or on one; then the rest
        channels = np.array([0 if view.channel is None else view.channel + 1 for view in views])
        first, second = np.sort(channels[pairs]).T
        cases = np.select([first == second, first == 0], [2 * second, 2 * second + 1], 1)
        groups = corpora * 2 * (settings.channels + 1) + cases
    targets = settings.targets or SPEAKER_TARGETS
    fitted = fit_calibration(adjustment.apply(scores, measures), target, targets, weights, groups)
    return config.model_copy(update={"adjustment": adjustment, "calibration": fitted})


def cohort_views(train: Sequence[View]) -> list[View]:
    own_voices = [view for view in train if view.speed == 1]
    order = np.random.default_rng(0).permutation(len(own_voices))
    return [own_voices[index] for index in order[:COHORT_SIZE]]


def cohort(readings: Sequence[Readings | None]) -> np.ndarray:
    return np.array([one.embedding() for one in readings if one], np.float16)


def _plenty(positive: np.ndarray) -> bool:
    return bool(min(positive.sum(), (~positive).sum()) >= FEWEST_FOR_CONDITIONS)
