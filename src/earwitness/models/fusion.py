"""A fusion of detectors as one model, whose members share encoder passes where they can."""

from collections.abc import Sequence
from pathlib import Path

from earwitness.errors import ModelError, UsageError
from earwitness.evaluation.calibration import Calibration, Targets, held_back, with_thresholds
from earwitness.evaluation.fusing import Fused
from earwitness.evaluation.linear_fusion import LinearFusion
from earwitness.models.config import DetectorConfig, Member, ModelConfig
from earwitness.models.folder import StoredModel, Tensors, prefixed, read_model, write_model
from earwitness.models.recalibration import refuse_others_scores, targets_for


def fused_model(
    name: str, models: Sequence[StoredModel], fusion: LinearFusion, calibration: Calibration
) -> StoredModel:
    """A model that scores `calibration.apply(fusion(each model's score))`.

    It has the speaker head of the first model that has one.
    """
    members: list[Member] = []
    tensors: Tensors = {}
    offset = fusion.offset
    for model, coefficient in zip(models, fusion.coefficients, strict=True):
        if (detector := model.config.detector) is None:
            raise ModelError(f"{model.config.name}: this model has no detector to fuse")
        offset += coefficient * detector.calibration.offset
        for number, member in enumerate(detector.members if coefficient else ()):
            own = model.under(f"detector.{number}.")
            tensors = {**tensors, **prefixed(f"detector.{len(members)}.", own)}
            weight = coefficient * detector.calibration.scale * member.weight
            members.append(member.model_copy(update={"weight": weight}))
    calibration = Calibration(offset=offset).then(calibration)
    detector = DetectorConfig(members=tuple(members), calibration=calibration)
    fused = StoredModel(ModelConfig(name=name, detector=detector), tensors)
    for model in models:
        fused = fused.completed_by(model)
    return fused


def save_fusion(
    fused: Fused,
    models: Sequence[str | Path],
    output: str | Path,
    *,
    false_reject: float | None = None,
    false_accept: float | None = None,
    extrapolate: bool = False,
    overwrite: bool = False,
) -> StoredModel:
    """Write the result of `fuse` as a model, with thresholds from the development scores."""
    dev = fused.dev
    positive = dev.positive if dev and dev.key and dev.key.task == "detection" else None
    if dev is None or positive is None or not fused.is_likelihood_ratio:
        raise UsageError(
            "a saved fusion needs --dev scores, their statistics, and their --key of bonafide and "
            "spoof labels"
        )
    if len(models) != len(dev.systems):
        raise UsageError("give one --model for each --dev file, in the same order")
    stored = [read_model(name) for name in models]
    for rows, model in zip(dev.systems, stored, strict=True):
        refuse_others_scores(rows, model)
    targets = targets_for(positive, Targets(), false_reject, false_accept)
    scores = fused.fusion(dev.scored)
    thresholds = with_thresholds(Calibration(), scores, positive, targets)
    if not extrapolate:  # what stood is the score of a clip that is on every member's threshold
        own = [
            m.config.detector.calibration if m.config.detector else Calibration() for m in stored
        ]
        sides = zip(*(calibration.thresholds for calibration in own), strict=True)
        stood = [None if None in side else float(fused.fusion(side)) for side in sides]
        thresholds = held_back(thresholds, stood, targets, scores, positive)
    model = fused_model(Path(output).resolve().name, stored, fused.fusion, thresholds)
    write_model(Path(output), model, overwrite=overwrite)
    return model
