"""`earwitness link`."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import typer

from earwitness.audio.decoding import ReadOptions
from earwitness.cli import known_voices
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
    RecordFormOption,
    StartOption,
    TrackOption,
    VoicesOption,
    parse_channel,
)
from earwitness.cli.overwriting import OverwriteOption, has_columns, protect, unless_all_failed
from earwitness.cli.records import Tally, choose_form, destination, write_rows
from earwitness.cli.reports import OutputOption
from earwitness.inference import linking
from earwitness.inference.inputs import by_channel, expand
from earwitness.inference.jobs import Job
from earwitness.inference.linking import VoiceGroup
from earwitness.inference.wording import CAUTION, times
from earwitness.tables.rendering import Grid, terminal

TITLE = "Voices that are in several recordings"
COLUMNS = ("group", "recordings", "path", "id", "voice", "verdict", "speech_seconds", "listen")


def link(
    inputs: InputsArgument,
    form: RecordFormOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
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
    ray: RayOption = None,
) -> None:
    """Group the voices of many recordings by who they are.

    JSON has a line for each group, and tables a row for each voice.
    """
    chosen = choose_form(form, output)
    options = ReadOptions(track=track, encoding=encoding, rate=rate, start=start, end=end)
    items = list(by_channel(expand(inputs), parse_channel(channel), **options))
    is_own = has_columns(COLUMNS, (field.name for field in fields(VoiceGroup)), table_header=TITLE)
    protect(output, is_own, overwrite, [gallery, *inputs, *(item.path for item in items)])
    job = Job(model, device=device, precision=precision, ray=ray, voices=voices)
    names = known_voices.existing_gallery(gallery, job.model)
    job.ignore = known_voices.ignored(ignore, job.model, names)
    with Tally(len(items), output) as tally:
        hearings = unless_all_failed(tally.watch(job.hear_many(items, heard=tally.heard)), output)
        groups = linking.link(hearings, job.model.comparer)
    with destination(output) as file:
        if chosen == "table":
            file.write(terminal(_grid(groups)))
        else:
            rows = map(vars, groups) if chosen == "jsonl" else _rows(groups)
            write_rows(file, chosen, rows, flush=False)
    raise typer.Exit(tally.status)


def _rows(groups: Iterable[VoiceGroup]) -> Iterator[dict[str, Any]]:
    for group in groups:
        for voice in group.voices:
            values = vars(group) | vars(voice) | {"listen": times(voice.turns)}
            yield {name: values[name] for name in COLUMNS}


def _grid(groups: list[VoiceGroup]) -> Grid:
    shared = [group for group in groups if group.recordings > 1]
    rows = [
        [str(row["group"]), row["path"], f"{row['voice']} ({row['verdict']})", row["listen"]]
        for row in _rows(shared)
    ]
    notes = [f"Voices that are in one recording only: {len(groups) - len(shared)}.", CAUTION]
    return Grid(TITLE, ["group", "file", "voice", "where"], rows, notes, 4)
