"""`earwitness enroll`."""

import logging
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from earwitness.audio.decoding import ReadOptions
from earwitness.cli import known_voices
from earwitness.cli.options import (
    DeviceOption,
    EncodingOption,
    EndOption,
    GalleryArgument,
    IgnoreOption,
    ModelOption,
    PrecisionOption,
    RateOption,
    StartOption,
    TrackOption,
    VoiceOption,
    VoicesOption,
)
from earwitness.cli.records import Tally, choose_form, write_rows
from earwitness.errors import UsageError
from earwitness.gallery.enrolling import INSIST, Enrolment
from earwitness.gallery.gallery import Gallery
from earwitness.inference.inputs import MANIFEST_SUFFIXES
from earwitness.inference.model import load
from earwitness.tables.text import printable
from earwitness.tables.vocabulary import format_suffix

log = logging.getLogger("earwitness")
Form = StrEnum("Form", ["table", "jsonl", "csv", "tsv"])


def enroll(
    gallery: GalleryArgument,
    name: Annotated[
        str, typer.Argument(help="The person; or, alone, a manifest with a name column.")
    ],
    inputs: Annotated[
        list[str] | None, typer.Argument(help="Their recordings, folders or embeddings.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="Such as agent or watchlist; may be repeated.")
    ] = None,
    voice: VoiceOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Take speech that is short, synthetic or mismatched.")
    ] = False,
    ignore: IgnoreOption = None,
    form: Annotated[
        Form | None,
        typer.Option("--format", help="[default: table on a terminal, else jsonl]"),
    ] = None,
    start: StartOption = None,
    end: EndOption = None,
    voices: VoicesOption = True,
    channel: Annotated[int | None, typer.Option(min=1, help="Use one channel, from 1.")] = None,
    track: TrackOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Add a person's voice to a gallery, which is made if it is absent.

    The exit status is 1 if somebody was refused.
    """
    if not inputs and (voice or format_suffix(Path(name)) not in MANIFEST_SUFFIXES):
        raise UsageError("give NAME and recordings, or a manifest, which may have a voice column")
    chosen = choose_form(form, None)
    names = Gallery(gallery, load(model, device=device, precision=precision, voices=voices))
    ignored = known_voices.ignored(ignore, names.model, names if gallery.exists() else None)
    with Tally() as tally:
        options: Any = ReadOptions(track=track, encoding=encoding, rate=rate, start=start, end=end)
        options |= {"tags": tag or (), "force": force, "ignore": ignored, "channel": channel}
        records = (
            [names.enroll(name, inputs, voice=voice, heard=tally.heard, **options)]
            if inputs
            else names.enroll_many(name, heard=tally.heard, **options)
        )
        told = tally.watch(map(_remarked, records))
        if chosen != "table":
            write_rows(sys.stdout, chosen, map(vars, told), flush=True)
        for one in told:
            added = f"added {one.speech_seconds:.1f} s of speech"
            print(printable(f"{one.name}: {f'refused, {one.refused}' if one.refused else added}"))
    raise typer.Exit(tally.status)


def _remarked(record: Enrolment) -> Enrolment:
    if record.also_named:
        log.warning("%s: this voice is also there as %s", record.name, ", ".join(record.also_named))
    if record.left_out:
        log.warning("%s: left out, having no speech of %s", ", ".join(record.left_out), record.name)
    advice = {INSIST: f"--{INSIST}", "by its number": "by its number, with --voice"}
    for plain, spelt in advice.items():
        if record.error and record.error.endswith(plain):
            return replace(record, error=record.error.removesuffix(plain) + spelt)
    return record
