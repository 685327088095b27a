"""`earwitness embed`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from earwitness.audio.decoding import ReadOptions
from earwitness.cli import known_voices
from earwitness.cli.options import (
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
    StartOption,
    TrackOption,
    VoiceOption,
    VoicesOption,
)
from earwitness.cli.overwriting import OverwriteOption, protect, require_format
from earwitness.cli.records import Tally
from earwitness.inference.embeddings import are_embeddings, write_embeddings
from earwitness.inference.inputs import by_channel, expand
from earwitness.inference.jobs import Job
from earwitness.tables.table import examples


def embed(
    inputs: InputsArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="A .safetensors or .npz file.")],
    overwrite: OverwriteOption = False,
    voice: VoiceOption = None,
    ignore: IgnoreOption = None,
    gallery: GalleryOption = None,
    start: StartOption = None,
    end: EndOption = None,
    voices: VoicesOption = True,
    channel: Annotated[
        int | None, typer.Option(min=1, help="Use one channel, from 1.  [default: all]")
    ] = None,
    track: TrackOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    ray: RayOption = None,
) -> None:
    """Save a speaker embedding of each recording, for verify or your own code.

    A job that was stopped goes on where it was when run again.
    """
    log = logging.getLogger("earwitness")
    require_format(output, (".safetensors", ".npz"))
    options = ReadOptions(track=track, encoding=encoding, rate=rate, start=start, end=end)
    items = list(by_channel(expand(inputs), channel, **options))
    read = [*inputs, *(ignore or ()), gallery, *(item.path for item in items)]
    protect(output, are_embeddings, overwrite, read)
    job = Job(model, device=device, precision=precision, ray=ray, voices=voices)
    names = known_voices.existing_gallery(gallery, job.model)
    job.ignore = known_voices.ignored(ignore, job.model, names)
    with ExitStack() as stack:
        journal = None
        if len(items) > 1 and (output.is_file() or not output.exists()):
            stack.enter_context((journal := job.embedding_journal(output, voice)).held())
        pending = journal.pending(items) if journal else items
        with Tally(len(pending), output) as tally:
            found = tally.watch(job.embed(pending, voice=voice, heard=tally.heard))
            if journal:
                journal.keep(found)
            records = list(journal.records() if journal else found)
        for record in records:
            if record.unclear:
                log.warning("%s, with --voice", record.unclear)
        if silent := [r.path for r in records if r.vector is None and not (r.error or r.unclear)]:
            names_shown = examples(silent, len(silent))
            log.warning("%d had too little speech to embed: %s", len(silent), names_shown)
        if journal and all(record.vector is None for record in records):
            journal.discard()
        log.info("Wrote %d embeddings to %s", write_embeddings(output, records), output)
        if journal:
            journal.discard()
    raise typer.Exit(tally.status)
