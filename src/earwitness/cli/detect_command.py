"""`earwitness detect`."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.following import Live
from earwitness.cli.options import (
    ChannelOption,
    DeviceOption,
    EncodingOption,
    ModelOption,
    PrecisionOption,
    RateOption,
    RayOption,
    TrackOption,
    parse_channel,
)
from earwitness.cli.overwriting import (
    OverwriteOption,
    holds_records,
    is_figure,
    protect,
    unless_all_failed,
)
from earwitness.cli.records import Tally, choose_form, destination, write_rows
from earwitness.cli.reports import OutputOption
from earwitness.cli.verdicts import DETECTION_HEADER, show_detections
from earwitness.corpora.submissions import DETECTION_FORMATS, write_submission
from earwitness.errors import UsageError
from earwitness.inference import plot as plotting
from earwitness.inference.detection import Detection
from earwitness.inference.inputs import by_channel, expand, rereadable_input
from earwitness.inference.jobs import Job

Form = StrEnum(
    "Form",
    [
        "table",
        "jsonl",
        "csv",
        "tsv",
        "parquet",
        "asvspoof2021",
        "asvspoof5",
        "ara-df-track1",
        "ara-df-track2",
    ],
)


def detect(
    inputs: Annotated[
        list[str], typer.Argument(help="Audio or video files, folders, manifests, or - for stdin.")
    ],
    form: Annotated[
        Form | None,
        typer.Option("--format", help="[default: by -o, else table on a terminal, else jsonl]"),
    ] = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the timeline over the spectrogram: PNG, PDF, SVG."),
    ] = None,
    channel: ChannelOption = None,
    track: TrackOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    prior: Annotated[
        float, typer.Option(help="The chance of a fake that spoof_probability assumes.")
    ] = 0.5,
    live: Annotated[
        bool,
        typer.Option(
            "--live", help="Print each window's score on stdout, as a JSON line, at once."
        ),
    ] = False,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    ray: RayOption = None,
) -> None:
    """Tell whether the voice in each recording is human or synthetic.

    Audio from a pipe is scored as it arrives, with each window's score on stderr; Ctrl-C ends it
    and gives the record. With -o, a job that was stopped goes on where it was when run again.
    """
    chosen = choose_form(form or ("jsonl" if live and not output else None), output)
    if live and ray:
        raise UsageError("--live scores in this process, so it does not go with --ray")
    if live and not output and chosen != "jsonl":
        raise UsageError(f"--live prints JSON lines, so --format {chosen} needs -o")
    chosen_channel = parse_channel(channel)
    items = list(
        by_channel(expand(inputs), chosen_channel, track=track, encoding=encoding, rate=rate)
    )
    read = [*inputs, *(item.path for item in items)]
    protect(output, holds_records(Detection, DETECTION_HEADER, chosen), overwrite, read)
    sizes = map(plotting.size_inches, range(1, plotting.MOST_RECORDINGS + 1))
    protect(plot, is_figure(sizes, plotting.DOTS_AN_INCH), overwrite, read)
    if plot:
        plotting.check(plot, len(items))
        items = list(map(rereadable_input, items))

    job = Job(model, device=device, precision=precision, ray=ray)
    calibration, kept, journal = job.model.detector.calibration, [], None
    with ExitStack() as stack:
        if output and len(items) > 1 and (output.is_file() or not output.exists()):
            journal = job.journal(output, prior=prior)
            stack.enter_context(journal.held())
        pending = journal.pending(items) if journal else items
        tally, session = (
            stack.enter_context(Tally(len(pending), output)),
            Live(job, prior, on_stdout=live),
        )
        records = tally.watch(session.detect(pending, tally.heard))
        if journal:
            journal.keep(records)
            records = journal.records()
        if plot:
            records = iter(kept := list(records))
        records = unless_all_failed(records, output, plot, journal.path if journal else None)
        with destination(output) as file:
            if chosen == "table":
                show_detections(file, records, calibration)
            elif chosen in DETECTION_FORMATS:
                write_submission(file.buffer, chosen, ((r.id, r.score) for r in records))
            else:
                write_rows(file, chosen, map(vars, records), flush=not output)
        if journal:
            journal.discard()
    if plot:
        plotting.draw(plot, items, kept, calibration)
    raise typer.Exit(session.status or tally.status)
