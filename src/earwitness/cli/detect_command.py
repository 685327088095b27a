"""`earwitness detect`."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.audio.decoding import ReadOptions
from earwitness.cli import known_voices, reporting
from earwitness.cli.following import Live
from earwitness.cli.options import (
    ChannelOption,
    DeviceOption,
    EncodingOption,
    EndOption,
    GalleryOption,
    IgnoreOption,
    InputsArgument,
    ModelOption,
    PrecisionOption,
    RateOption,
    RayOption,
    ReportOption,
    StartOption,
    TrackOption,
    VoicesOption,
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
from earwitness.files import write_text
from earwitness.inference import plot as plotting
from earwitness.inference.detection import Detection
from earwitness.inference.inputs import by_channel, expand, rereadable_input
from earwitness.inference.jobs import Job
from earwitness.inference.rttm import rttm_lines

Form = StrEnum(
    "Form",
    [
        "table",
        "jsonl",
        "csv",
        "tsv",
        "parquet",
        "rttm",
        "asvspoof2021",
        "asvspoof5",
        "ara-df-track1",
        "ara-df-track2",
    ],
)


def detect(
    inputs: InputsArgument,
    form: Annotated[
        Form | None,
        typer.Option("--format", help="[default: by -o, else table on a terminal, else jsonl]"),
    ] = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw scores and voices over the spectrogram: PNG, PDF, SVG."
        ),
    ] = None,
    report: ReportOption = None,
    ignore: IgnoreOption = None,
    gallery: GalleryOption = None,
    start: StartOption = None,
    end: EndOption = None,
    voices: VoicesOption = True,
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
            "--live", help="Print each window's score and the running verdicts, as JSON lines."
        ),
    ] = False,
    claimed: Annotated[
        list[str] | None,
        typer.Option(metavar="KNOWN", help="With --live: recordings, or the name, of the caller."),
    ] = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    ray: RayOption = None,
) -> None:
    """Tell whether each voice in each recording is human or synthetic.

    Audio from a pipe is scored as it arrives, with each window's score on stderr; Ctrl-C ends it
    and gives the record. With -o, a job that was stopped goes on where it was when run again.
    """
    chosen = choose_form(form or ("jsonl" if live and not output else None), output, "rttm")
    if live and ray:
        raise UsageError("--live scores in this process, so it does not go with --ray")
    if live and not output and chosen != "jsonl":
        raise UsageError(f"--live prints JSON lines, so --format {chosen} needs -o")
    if claimed and not live:
        raise UsageError("--claimed goes with --live; for a recording, use verify")
    options = ReadOptions(track=track, encoding=encoding, rate=rate, start=start, end=end)
    items = list(by_channel(expand(inputs), parse_channel(channel), **options))
    read = [*inputs, *(ignore or ()), gallery, *(item.path for item in items)]
    protect(output, holds_records(Detection, DETECTION_HEADER, chosen), overwrite, read)
    sizes = map(plotting.size_inches, range(1, plotting.MOST_RECORDINGS + 1))
    protect(plot, is_figure(sizes, plotting.DOTS_AN_INCH), overwrite, read)
    reporting.protect_page(report, "report", overwrite, [*read, output])
    reporting.require_few(report, len(items))
    if plot:
        plotting.check(plot, len(items))
    if plot or report:
        items = list(map(rereadable_input, items))

    job = Job(model, device=device, precision=precision, ray=ray, voices=voices)
    names = known_voices.existing_gallery(gallery, job.model)
    job.ignore = known_voices.ignored(ignore, job.model, names)
    caller = known_voices.person(claimed or (), names)
    calibration, kept, journal = job.model.detector.calibration, [], None
    with ExitStack() as stack:
        if output and len(items) > 1 and (output.is_file() or not output.exists()):
            journal = job.journal(output, prior=prior)
            stack.enter_context(journal.held())
        pending = journal.pending(items) if journal else items
        tally, session = (
            stack.enter_context(Tally(len(pending), output)),
            Live(job, prior, caller, names if live else None, on_stdout=live),
        )
        records = tally.watch(session.detect(pending, tally.heard))
        if journal:
            journal.keep(records)
            records = journal.records()
        if plot or report:
            records = iter(kept := list(records))
        records = unless_all_failed(
            records, output, plot, report, journal.path if journal else None
        )
        with destination(output) as file:
            if chosen == "table":
                show_detections(file, records, calibration)
            elif chosen == "rttm":
                file.writelines(rttm_lines(records))
            elif chosen in DETECTION_FORMATS:
                write_submission(file.buffer, chosen, ((r.id, r.score) for r in records))
            else:
                write_rows(file, chosen, map(vars, records), flush=not output)
        if journal:
            journal.discard()
    if plot:
        plotting.draw(plot, items, kept, calibration)
    if report:
        from earwitness.inference import pages  # only a page pays for importing Jinja

        digests = [reporting.sha256(item.source) for item in items[: len(kept)]]
        write_text(report, pages.report(kept, digests, job.model))
    raise typer.Exit(session.status or tally.status)
