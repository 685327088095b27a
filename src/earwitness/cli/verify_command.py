"""`earwitness verify`."""

import logging
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from earwitness.audio.decoding import ReadOptions
from earwitness.cli import known_voices, reporting
from earwitness.cli.options import (
    ChannelOption,
    DeviceOption,
    EncodingOption,
    EndOption,
    GalleryOption,
    IgnoreOption,
    ModelOption,
    PrecisionOption,
    RateOption,
    ReportOption,
    StartOption,
    TrackOption,
    VoicesOption,
    parse_channel,
)
from earwitness.cli.overwriting import OverwriteOption, holds_records, protect, unless_all_failed
from earwitness.cli.records import Tally, choose_form, destination, write_rows
from earwitness.cli.reports import OutputOption
from earwitness.cli.verdicts import VERIFICATION_HEADER, show_verifications
from earwitness.corpora.submissions import write_sasv_submission
from earwitness.errors import UsageError
from earwitness.files import write_text
from earwitness.inference.inputs import Input, expand, rereadable_input
from earwitness.inference.model import Model, load
from earwitness.inference.verification import Verification

Form = StrEnum("Form", ["table", "jsonl", "csv", "tsv", "parquet", "asvspoof5"])


def verify(
    recordings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KNOWN... QUESTIONED]",
            help="One person's recordings, embeddings or name; then the recording in question.",
        ),
    ] = None,
    trials: Annotated[
        Path | None, typer.Option(help="A list of '[label] known questioned' lines.")
    ] = None,
    root: Annotated[
        Path | None, typer.Option(help="Where the list's paths start.  [default: its folder]")
    ] = None,
    form: Annotated[
        Form | None,
        typer.Option("--format", help="[default: by -o, else table on a terminal, else jsonl]"),
    ] = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    report: ReportOption = None,
    voice: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            metavar="N",
            help="The known person's voice, as detect numbers it: once, or for each recording.",
        ),
    ] = None,
    ignore: IgnoreOption = None,
    gallery: GalleryOption = None,
    start: StartOption = None,
    end: EndOption = None,
    voices: VoicesOption = True,
    channel: ChannelOption = None,
    track: TrackOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Tell whether a recording is of a known person, and not of an impostor or a clone.

    --start, --end, --channel, --track, --encoding and --rate are for the questioned recordings.
    """
    *known, questioned = recordings or [""]
    if bool(recordings) == bool(trials) or (recordings and not known):
        raise UsageError("give KNOWN... QUESTIONED, or --trials FILE")
    if trials and (report or voice):
        raise UsageError("--report and --voice go with KNOWN... QUESTIONED, not with --trials")
    if root and not trials:
        raise UsageError("--root goes with --trials")
    if channel == "each" and form == "asvspoof5":
        raise UsageError("a submission has one score for each trial, so give --channel a number")
    chosen, channels = choose_form(form, output), parse_channel(channel)
    is_own = holds_records(Verification, VERIFICATION_HEADER, chosen)
    protect(
        output, is_own, overwrite, read := [trials, gallery, *(recordings or ()), *(ignore or ())]
    )
    reporting.protect_page(report, "report", overwrite, [*read, output])
    options = ReadOptions(track=track, encoding=encoding, rate=rate, start=start, end=end)

    loaded = load(model, device=device, precision=precision, voices=voices)
    names = known_voices.existing_gallery(gallery, loaded)
    person, ignored = known_voices.person(known, names), known_voices.ignored(ignore, loaded, names)
    asked = [] if trials else list(expand([questioned]))
    if report:
        reporting.require_few(report, len(asked))
        asked = list(map(rereadable_input, asked))
    calibration = loaded.speaker.calibration
    if calibration.accept_above is None:
        logging.getLogger("earwitness").warning(
            "%s is not calibrated: its speaker scores are no likelihood ratios and decide "
            "nothing. Score labelled trials with it, then run earwitness calibrate.",
            model,
        )
    with Tally(output=output) as tally, destination(output) as file:
        picks = voice[0] if voice and len(voice) == 1 else voice or None
        judge = (
            partial(loaded.verify_trials, trials, root=root)
            if trials
            else partial(loaded.verify_many, person, asked, voice=picks, details=bool(report))
        )
        records = tally.watch(judge(channel=channels, ignore=ignored, heard=tally.heard, **options))
        if report:
            kept = list(records)
            records = (replace(record, recordings=()) for record in kept)
        records = unless_all_failed(records, output, report)
        if chosen == "table":
            show_verifications(file, records, calibration, loaded.version)
        elif chosen == "asvspoof5":
            from earwitness.corpora.trials import read_trials  # Arrow is slow to import

            claimed = iter((trials and read_trials(trials).speaker) or ())
            rows = (
                (next(claimed, r.known), r.questioned, r.bonafide_score, r.speaker_score, r.score)
                for r in records
            )
            write_sasv_submission(file.buffer, rows)
        else:
            write_rows(file, chosen, map(vars, records), flush=False)
    if report:
        _write_report(report, kept, asked, loaded)
    raise typer.Exit(tally.status)


def _write_report(path: Path, trials: list[Verification], asked: list[Input], model: Model) -> None:
    from earwitness.inference import pages  # only a page pays for importing Jinja

    records = list(dict.fromkeys(record for trial in trials for record in trial.recordings))
    sources = {item.path: item.source for item in asked}
    digests = [reporting.sha256(sources.get(record.path, record.path)) for record in records]
    write_text(path, pages.report(records, digests, model, trials))
