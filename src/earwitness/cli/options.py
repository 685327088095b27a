"""Options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from earwitness.audio.waveform import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from earwitness.errors import UsageError

Precision = StrEnum("Precision", ["auto", "float32", "bfloat16", "int8"])

ModelOption = Annotated[
    str, typer.Option("--model", help="A model folder, a shipped model, or owner/name on the hub.")
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
PrecisionOption = Annotated[
    Precision | None, typer.Option(help="Of the encoder.  [default: the model's own]")
]
RayOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over a Ray cluster: HOST:PORT or auto."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
]
ChannelOption = Annotated[
    str | None,
    typer.Option(
        metavar="N|each",
        help="Score one channel, from 1, or give a record for each.  [default: all]",
    ),
]
TrackOption = Annotated[
    int | None, typer.Option(min=1, help="Hear one audio track, from 1.  [default: all]")
]
EncodingOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Of audio with no header, such as mulaw, alaw or s16le.  [default: by suffix]",
    ),
]
RateOption = Annotated[
    int | None,
    typer.Option(
        metavar="HZ", min=LOWEST_RATE_HZ, max=HIGHEST_RATE_HZ, help="Of audio with no header."
    ),
]


def parse_time(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}\d+(\.\d*)?", text, re.ASCII):
        raise typer.BadParameter(f"expected seconds, or a time such as 1:30, not {text!r}")
    return sum(float(part) * 60**n for n, part in enumerate(reversed(text.split(":"))))


InputsArgument = Annotated[
    list[str], typer.Argument(help="Audio or video files, folders, manifests, or - for stdin.")
]
GalleryArgument = Annotated[Path, typer.Argument(help="One SQLite file of named voices.")]
RecordForm = StrEnum("RecordForm", ["table", "jsonl", "csv", "tsv", "parquet"])
RecordFormOption = Annotated[
    RecordForm | None,
    typer.Option("--format", help="[default: by -o, else table on a terminal, else jsonl]"),
]
StartOption = Annotated[
    float | None,
    typer.Option(metavar="TIME", parser=parse_time, help="Judge from here on: 90, or 1:30."),
]
EndOption = Annotated[
    float | None, typer.Option(metavar="TIME", parser=parse_time, help="Judge up to here.")
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KNOWN",
        help="Leave out these voices: a recording, a folder, embeddings, or a gallery's name or "
        "tag. May be repeated.",
    ),
]
GalleryOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The gallery that names and tags are from.")
]
VoicesOption = Annotated[
    bool, typer.Option(" /--no-voices", show_default=False, help="Hear each track as one voice.")
]
VoiceOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Which of several voices, as detect numbers them."),
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")
]


def parse_channel(text: str | None) -> int | Literal["each"] | None:
    if text is None:
        return None
    if text == "each":
        return "each"
    if not text.isdecimal() or not int(text):
        raise UsageError(f"--channel {text}: expected a number from 1, or each")
    return int(text)
