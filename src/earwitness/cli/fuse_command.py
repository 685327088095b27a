"""`earwitness fuse`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli import reports
from earwitness.cli.overwriting import columns_of, holds_submission, protect, require_format
from earwitness.corpora.submissions import write_submission
from earwitness.errors import UsageError
from earwitness.evaluation import fusing
from earwitness.files import replacing
from earwitness.models.fusion import save_fusion
from earwitness.tables import csv_line, write_csv

Method = StrEnum("Method", ["znorm", "logistic"])
Submission = StrEnum("Submission", ["asvspoof2021", "asvspoof5", "ara-df-track1", "ara-df-track2"])
Statistics = StrEnum("Statistics", ["dev", "eval"])


def fuse(
    scores: Annotated[
        list[Path] | None, typer.Argument(help="The scores to fuse, one file a system.")
    ] = None,
    dev: Annotated[
        list[str] | None,
        typer.Option(help="Development scores, in the same order: repeat it, or use commas."),
    ] = None,
    key: Annotated[Path | None, typer.Option(help="The labels of the development scores.")] = None,
    method: Method = Method.znorm,
    weights: Annotated[
        str | None, typer.Option(help="Of the z-scores, such as 1,1.5.  [default: equal]")
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Choose the weights by development EER.")
    ] = False,
    statistics: Annotated[
        Statistics, typer.Option(help="With eval, each score depends on all the other trials.")
    ] = Statistics.dev,
    column: reports.ColumnOption = None,
    subset: reports.SubsetOption = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the fused scores here, as CSV.")
    ] = None,
    submission: Annotated[
        Submission | None, typer.Option(help="Write -o in this challenge's format, and not as CSV.")
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Save the fusion as a model folder.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="For --save: the model of each --dev file; repeat it.")
    ] = None,
    false_reject: reports.FalseRejectOption = None,
    false_accept: reports.FalseAcceptOption = None,
    extrapolate: reports.ExtrapolateOption = False,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace a model, or a file that fuse did not write."),
    ] = False,
    form: reports.PrintedFormOption = reports.Form.table,
) -> None:
    """Fuse several systems' scores, or their models.

    The report of weights and correlations is printed unless the fused scores are.
    """
    development = [path for files in dev or () for path in reports.expand(files)]
    if submission and not output:
        raise UsageError("--submission needs -o")
    if output and not submission:
        require_format(output, [".csv"])
    if output and not scores:
        raise UsageError("-o is for fused scores, and there are none; --save writes a model")
    if not save and (model or false_reject or false_accept):
        raise UsageError("--model, --false-reject and --false-accept need --save")
    fused = fusing.fuse(
        scores or (),
        development,
        key,
        method=method,
        weights=None if weights is None else numbers(weights),
        search=search,
        statistics=statistics,
        column=column,
        subset=subset,
    )
    if output:
        header, read = {*next(fused.rows()), "verdict"}, [key, *(scores or ()), *development]
        is_own = (
            holds_submission(submission)
            if submission
            else lambda path: {*columns_of(path), "verdict"} == header
        )
        protect(output, is_own, overwrite, read)
    if save:
        rates = {"false_reject": false_reject, "false_accept": false_accept}
        save_fusion(fused, model or (), save, extrapolate=extrapolate, overwrite=overwrite, **rates)
    if output and submission:
        with replacing(output) as partial, partial.open("wb") as file:
            write_submission(file, submission, fused.by_clip())
    elif output:
        rows = fused.rows()
        write_csv(output, next(rows), rows)
    if scores and not output:
        sys.stdout.writelines(map(csv_line, fused.rows()))
    else:
        reports.show(fused, form)


def numbers(weights: str) -> list[float]:
    try:
        return [float(weight) for weight in weights.split(",")]
    except ValueError:
        raise UsageError(f"--weights {weights}: expected numbers between commas") from None
