"""`earwitness verify`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.options import (
    ChannelOption,
    DeviceOption,
    ModelOption,
    PrecisionOption,
    parse_channel,
)
from earwitness.cli.records import Tally, choose_form, destination, write_rows
from earwitness.cli.reports import OutputOption, protect
from earwitness.cli.verdicts import show_verifications
from earwitness.corpora.submissions import write_sasv_submission
from earwitness.errors import UsageError
from earwitness.inference.model import load

Form = StrEnum("Form", ["table", "jsonl", "csv", "asvspoof5"])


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
        Form | None, typer.Option("--format", help="[default: table on a terminal, else jsonl]")
    ] = None,
    output: OutputOption = None,
    channel: ChannelOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Tell whether a recording is of a known person, and not of an impostor or a clone."""
    *known, questioned = recordings or [""]
    if bool(recordings) == bool(trials) or (recordings and not known):
        raise UsageError("give KNOWN... QUESTIONED, or --trials FILE")
    if (root and not trials) or (channel and trials):
        raise UsageError("--root goes with --trials, and --channel with a questioned recording")
    protect(output, trials, *map(Path, recordings or ()))
    chosen_channel = parse_channel(channel)

    loaded = load(model, device=device, precision=precision)
    calibration, chosen = loaded.speaker.calibration, choose_form(form, output)
    if calibration.accept_above is None:
        logging.getLogger("earwitness").warning(
            "%s is not calibrated: its speaker scores are no likelihood ratios and decide "
            "nothing. Score labelled trials with it, then run earwitness calibrate.",
            model,
        )
    with Tally(output=output) as tally, destination(output) as file:
        records = tally.watch(
            loaded.verify_trials(trials, root=root, heard=tally.heard)
            if trials
            else loaded.verify_many(known, [questioned], channel=chosen_channel, heard=tally.heard)
        )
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
