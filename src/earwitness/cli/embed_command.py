"""`earwitness embed`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.options import (
    DeviceOption,
    EncodingOption,
    ModelOption,
    PrecisionOption,
    RateOption,
    RayOption,
    TrackOption,
)
from earwitness.cli.overwriting import OverwriteOption, protect, require_format
from earwitness.cli.records import Tally
from earwitness.inference.embeddings import are_embeddings, write_embeddings
from earwitness.inference.inputs import by_channel, expand
from earwitness.inference.jobs import Job
from earwitness.tables.table import examples


def embed(
    inputs: Annotated[
        list[str], typer.Argument(help="Audio or video files, folders, manifests, or - for stdin.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="A .safetensors or .npz file.")],
    overwrite: OverwriteOption = False,
    channel: Annotated[
        int | None, typer.Option(min=1, help="Use one channel, from 1.  [default: mix]")
    ] = None,
    track: TrackOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    ray: RayOption = None,
) -> None:
    """Save a speaker embedding of each recording, for verify or your own code."""
    log = logging.getLogger("earwitness")
    require_format(output, (".safetensors", ".npz"))
    items = list(by_channel(expand(inputs), channel, track=track, encoding=encoding, rate=rate))
    protect(output, are_embeddings, overwrite, [*inputs, *(item.path for item in items)])
    job = Job(model, device=device, precision=precision, ray=ray)
    with Tally(len(items), output) as tally:
        records = list(tally.watch(job.embed(items, heard=tally.heard)))
    if silent := [one.path for one in records if one.vector is None and not one.error]:
        log.warning(
            "%d had too little speech to embed: %s", len(silent), examples(silent, len(silent))
        )
    log.info("Wrote %d embeddings to %s", write_embeddings(output, records), output)
    raise typer.Exit(tally.status)
