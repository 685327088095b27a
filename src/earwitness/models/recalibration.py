"""`calibrate`: a copy of a model whose likelihood ratios and thresholds fit a user's own data."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earwitness.errors import DataError, ModelError, TableError, UsageError
from earwitness.evaluation.calibration import (
    SPEAKER_TARGETS,
    Calibration,
    Targets,
    fit_calibration,
    held_back,
    too_few,
)
from earwitness.evaluation.metrics import auc, cllr
from earwitness.evaluation.report import trials_used
from earwitness.evaluation.scores import Scores, read_labelled
from earwitness.models.folder import StoredModel, read_model, refuse_to_overwrite, write_model
from earwitness.tables.rendering import Grid

log = logging.getLogger("earwitness")


@dataclass(frozen=True)
class Recalibration:
    folder: str
    model: str  # the new model's version
    part: str  # "detector" or "speaker"
    calibration: Calibration  # of the scores that were given
    cllr_before: float
    cllr_after: float
    unscored: int

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "calibration"}
        return fields | self.calibration.model_dump(mode="json")

    def grids(self) -> list[Grid]:
        fitted, rates = self.calibration, self.calibration.rates
        assert rates is not None
        is_detector = self.part == "detector"
        truths = ("bonafide", "spoof") if is_detector else ("same_speaker", "different_speaker")
        outcomes = [
            (rates.positives, rates.true_accept, rates.false_reject),
            (rates.negatives, rates.false_accept, rates.true_reject),
        ]
        rows = [
            [truth, f"{count:,}", *(f"{100 * max(r, 0):.2f}" for r in (yes, 1 - yes - no, no))]
            for truth, (count, yes, no) in zip(truths, outcomes, strict=True)
        ]
        notes = [
            f"New score = {fitted.scale:.4g} x old score {fitted.offset:+.4g}. It is {truths[1]} "
            f"below {fitted.reject_below:.3f}, and {truths[0]} from {fitted.accept_above:.3f}.",
            f"Cllr was {self.cllr_before:.4f}, and is {self.cllr_after:.4f}.",
            "These figures are from the trials that were fitted; judge the model on others.",
        ]
        header = ["truth", "trials", f"{truths[0]} %", "uncertain %", f"{truths[1]} %"]
        return [Grid(f"{self.folder}: the {self.part} of {self.model}", header, rows, notes)]


def calibrate(
    scores: str | Path,
    key: str | Path | None,
    output: str | Path,
    *,
    model: str | Path = "default",
    false_reject: float | None = None,
    false_accept: float | None = None,
    extrapolate: bool = False,
    subset: str | None = None,
    overwrite: bool = False,
) -> Recalibration:
    """Fit the detector to `detect` records, or the speaker head to `verify` records, as the key's
    labels tell. `model` must be the one that made the records.

    Only with `extrapolate` can trials too few to show an error rate loosen its threshold.
    """
    output = Path(output)
    refuse_to_overwrite(output, overwrite)
    stored = read_model(model)
    truth, rows = read_labelled(scores, key, subset=subset)
    part = "detector" if truth.task == "detection" else "speaker"
    if (settings := getattr(stored.config, part)) is None:
        raise ModelError(f"{model}: this model has no {part} to calibrate")
    refuse_others_scores(rows, stored)
    values = rows.values(rows.column_for("detection" if part == "detector" else "speaker"))
    classes, is_unscored = truth.classes[truth.kept], np.isnan(values)
    # The speaker score weighs one person against another; spoofs are the detector's business.
    used = trials_used(is_unscored, classes, "exclude", truth.class_names) & (classes < 2)
    values, positive = values[used], classes[used] == 0
    before = values[positive], values[~positive]
    if auc(*before) <= 0.5:
        raise DataError(f"{scores}: the scores do no better than chance; are the labels swapped?")
    defaults = Targets() if part == "detector" else SPEAKER_TARGETS
    targets = targets_for(positive, defaults, false_reject, false_accept)
    fitted, earlier = fit_calibration(values, positive, targets), settings.calibration
    if not extrapolate:
        stood = [None if old is None else fitted.formula(old) for old in earlier.thresholds]
        fitted = held_back(fitted, stood, targets, values, positive)
    settings = settings.model_copy(update={"calibration": earlier.then(fitted)})
    config = stored.config.model_copy(update={part: settings, "name": output.resolve().name})
    recalibrated = replace(stored, config=config)
    write_model(output, recalibrated, overwrite=overwrite)
    return Recalibration(
        folder=str(output),
        model=recalibrated.version,
        part=part,
        calibration=fitted,
        cllr_before=cllr(*before),
        cllr_after=cllr(*map(fitted.apply, before)),
        unscored=int(is_unscored.sum()),
    )


def targets_for(
    positive: NDArray[np.bool_],
    defaults: Targets,
    false_reject: float | None,
    false_accept: float | None,
) -> Targets:
    """The error rates to aim at, with a warning if the trials are too few to show them."""
    asked = {"false_reject": false_reject, "false_accept": false_accept}
    chosen = {
        name: getattr(defaults, name) if rate is None else rate for name, rate in asked.items()
    }
    targets = Targets.parse(chosen, "the error rates")
    for (name, rate), count in zip(
        chosen.items(), (positive.sum(), (~positive).sum()), strict=True
    ):
        if too_few(count, rate):
            log.warning(
                "%d trials are too few to show a %s rate of %g %%, which takes at least %d; that "
                "threshold gets no looser, unless you ask for it with --extrapolate",
                *(count, name.replace("_", "-"), 100 * rate, np.ceil(1 / rate)),
            )
    return targets


def refuse_others_scores(rows: Scores, stored: StoredModel) -> None:
    """A map that was fitted to one model's scores is meaningless on another's."""
    path, found = rows.table.path, rows.models()
    if not found:
        raise TableError(
            f"{path}: no column 'model' says which model made these scores; use the JSON lines or "
            "CSV that detect or verify wrote"
        )
    if found != {stored.version}:
        raise UsageError(
            f"{path}: these scores were made by {', '.join(sorted(found))}, not by "
            f"{stored.version}; give that model with --model, or score the files again"
        )
