"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated, Literal

import typer

from earwitness.audio.waveform import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from earwitness.errors import UsageError

Precision = StrEnum("Precision", ["auto", "float32", "bfloat16", "int8"])

ModelOption = Annotated[str, typer.Option("--model", help="A model folder, or a shipped model.")]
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
        metavar="N|each", help="Score one channel, from 1, or each apart.  [default: mix]"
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


def parse_channel(text: str | None) -> int | Literal["each"] | None:
    if text is None:
        return None
    if text == "each":
        return "each"
    if not text.isdecimal() or not int(text):
        raise UsageError(f"--channel {text}: expected a number from 1, or each")
    return int(text)
