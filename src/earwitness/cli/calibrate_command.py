"""`earwitness calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli import reports
from earwitness.models import recalibration


def calibrate(
    scores: Annotated[Path, typer.Argument(help="Output of detect or verify on your own data.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The new model's folder.")],
    key: Annotated[Path | None, typer.Option(help=reports.KEY_HELP)] = None,
    model: Annotated[str, typer.Option(help="The model that made the scores.")] = "default",
    false_reject: reports.FalseRejectOption = None,
    false_accept: reports.FalseAcceptOption = None,
    extrapolate: reports.ExtrapolateOption = False,
    subset: reports.SubsetOption = None,
    overwrite: reports.OverwriteOption = False,
    form: reports.PrintedFormOption = reports.Form.table,
) -> None:
    """Fit a model's likelihood ratios and thresholds to labelled scores."""
    result = recalibration.calibrate(
        scores,
        key,
        output,
        model=model,
        false_reject=false_reject,
        false_accept=false_accept,
        extrapolate=extrapolate,
        subset=subset,
        overwrite=overwrite,
    )
    reports.show(result, form)
