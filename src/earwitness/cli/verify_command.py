"""`earwitness verify`."""

import logging
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from earwitness.audio.decoding import ReadOptions
from earwitness.cli.options import (
    ChannelOption,
    DeviceOption,
    EncodingOption,
    ModelOption,
    PrecisionOption,
    RateOption,
    TrackOption,
    parse_channel,
)
from earwitness.cli.overwriting import OverwriteOption, holds_records, protect, unless_all_failed
from earwitness.cli.records import Tally, choose_form, destination, write_rows
from earwitness.cli.reports import OutputOption
from earwitness.cli.verdicts import VERIFICATION_HEADER, show_verifications
from earwitness.corpora.submissions import write_sasv_submission
from earwitness.errors import UsageError
from earwitness.inference.model import load
from earwitness.inference.verification import Verification

Form = StrEnum("Form", ["table", "jsonl", "csv", "tsv", "parquet", "asvspoof5"])


def verify(
    recordings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KNOWN... QUESTIONED]",
            help="Recordings or saved embeddings of one person, then the recording in question.",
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
    channel: ChannelOption = None,
    track: TrackOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Tell whether a recording is of a known person, and not of an impostor or a clone.

    --channel, --track, --encoding and --rate are for the questioned recordings.
    """
    *known, questioned = recordings or [""]
    if bool(recordings) == bool(trials) or (recordings and not known):
        raise UsageError("give KNOWN... QUESTIONED, or --trials FILE")
    if root and not trials:
        raise UsageError("--root goes with --trials")
    if channel == "each" and form == "asvspoof5":
        raise UsageError("a submission has one score for each trial, so give --channel a number")
    chosen, channels = choose_form(form, output), parse_channel(channel)
    is_own = holds_records(Verification, VERIFICATION_HEADER, chosen)
    protect(output, is_own, overwrite, [trials, *(recordings or ())])
    options = ReadOptions(track=track, encoding=encoding, rate=rate)

    loaded = load(model, device=device, precision=precision)
    calibration = loaded.speaker.calibration
    if calibration.accept_above is None:
        logging.getLogger("earwitness").warning(
            "%s is not calibrated: its speaker scores are no likelihood ratios and decide "
            "nothing. Score labelled trials with it, then run earwitness calibrate.",
            model,
        )
    with Tally(output=output) as tally, destination(output) as file:
        judge = (
            partial(loaded.verify_trials, trials, root=root)
            if trials
            else partial(loaded.verify_many, known, [questioned])
        )
        records = tally.watch(judge(channel=channels, heard=tally.heard, **options))
        records = unless_all_failed(records, output)
        if chosen == "table":
            show_verifications(file, records, calibration)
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
    raise typer.Exit(tally.status)
