"""`earwitness evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli import reports
from earwitness.cli.overwriting import OverwriteOption, is_figure, is_report, protect
from earwitness.cli.tandem_options import asv_rates
from earwitness.evaluation import report
from earwitness.extras import needing

PlotForm = StrEnum("PlotForm", ["png", "pdf", "svg"])


def evaluate(
    scores: Annotated[Path, typer.Argument(help="Output of detect or verify, or a score file.")],
    key: Annotated[Path | None, typer.Option(help=reports.KEY_HELP)] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Break down by a column of the key; may be repeated."),
    ] = None,
    replicates: Annotated[
        int, typer.Option(min=0, help="Add 95 % intervals from this many resamples, say 1000.")
    ] = 0,
    resample: reports.ResampleOption = None,
    seed: reports.SeedOption = 0,
    task: reports.TaskOption = None,
    column: reports.ColumnOption = None,
    subset: reports.SubsetOption = None,
    negate: Annotated[bool, typer.Option("--negate", help="Higher scores mean spoof.")] = False,
    unscored: reports.UnscoredOption = reports.Unscored.neutral,
    target_prior: reports.PriorOption = 0.01,
    asv_scores: reports.AsvScoresOption = None,
    asv_key: reports.AsvKeyOption = None,
    plots: Annotated[
        Path | None, typer.Option(help="Draw DET, score and calibration plots in this folder.")
    ] = None,
    plot_format: PlotForm = PlotForm.png,
    form: reports.FormOption = None,
    output: reports.OutputOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Measure scores against a key: EER, DCFs, Cllr and more."""
    form = reports.report_form(form, output)
    is_own = is_report(r'"eer": [^{]*"score_column": ', "value")
    protect(output, is_own, overwrite, [scores, key, asv_scores, asv_key])
    if plots:
        with needing("plots", "--plots"):
            from earwitness.evaluation import plots as drawing

        for path in drawing.plot_paths(plots, plot_format):
            protect(path, is_figure([drawing.SIZE_INCHES], drawing.DOTS_AN_INCH), overwrite)
    evaluation = report.evaluate(
        scores,
        key,
        task=task,
        column=column,
        subset=subset,
        by=by or (),
        negate=negate,
        unscored=unscored,
        target_prior=target_prior,
        asv=asv_rates(asv_scores, asv_key, subset),
        replicates=replicates,
        resample=resample,
        seed=seed,
    )
    reports.show(evaluation, form, output)
    if plots:
        names = list(evaluation.counts)
        drawing.write_plots(plots, evaluation.scores, evaluation.classes, names, plot_format)
