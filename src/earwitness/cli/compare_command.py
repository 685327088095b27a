"""`earwitness compare`."""

from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli import reports
from earwitness.cli.overwriting import OverwriteOption, is_report, protect
from earwitness.cli.tandem_options import asv_rates
from earwitness.evaluation import comparison

SIDE_HELP = "A score file, or one for each seed: a comma-separated list or a quoted pattern."


def compare(
    a: Annotated[str, typer.Argument(help=SIDE_HELP)],
    b: Annotated[str, typer.Argument(help="The other side, likewise.")],
    key: Annotated[Path, typer.Option(help=reports.KEY_HELP)],
    metric: Annotated[
        list[str] | None,
        typer.Option(help="eer (the default), min_dcf, act_dcf, cllr, auc...; may be repeated."),
    ] = None,
    replicates: Annotated[int, typer.Option(help="The number of resamples.")] = 1000,
    resample: reports.ResampleOption = None,
    seed: reports.SeedOption = 0,
    task: reports.TaskOption = None,
    column: reports.ColumnOption = None,
    subset: reports.SubsetOption = None,
    negate: Annotated[
        list[str] | None,
        typer.Option(metavar="A|B", help="A side whose higher scores mean spoof."),
    ] = None,
    unscored: reports.UnscoredOption = reports.Unscored.neutral,
    target_prior: reports.PriorOption = 0.01,
    asv_scores: reports.AsvScoresOption = None,
    asv_key: reports.AsvKeyOption = None,
    form: reports.FormOption = None,
    output: reports.OutputOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Test whether two systems differ, by a paired bootstrap."""
    first, second = reports.expand(a), reports.expand(b)
    form = reports.report_form(form, output)
    is_own = is_report(r'"metric": "\w+",\s+"a": ', "A")
    protect(output, is_own, overwrite, [key, asv_scores, asv_key, *first, *second])
    result = comparison.compare(
        first,
        second,
        key,
        metrics=metric or ("eer",),
        task=task,
        column=column,
        subset=subset,
        negate=[side.upper() for side in negate or ()],
        unscored=unscored,
        target_prior=target_prior,
        asv=asv_rates(asv_scores, asv_key, subset),
        replicates=replicates,
        resample=resample,
        seed=seed,
    )
    reports.show(result, form, output)
