"""`earwitness search`."""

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
    GalleryArgument,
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
from earwitness.gallery.gallery import Search
from earwitness.inference.inputs import by_channel, expand
from earwitness.inference.jobs import Job
from earwitness.inference.wording import CAUTION, times
from earwitness.tables.rendering import Grid, terminal

TITLE = "Matches in the gallery"
COLUMNS = ("path", "id", "name", "score", "voice", "verdict", "clone", "tags", "listen", "error")


def search(
    gallery: GalleryArgument,
    inputs: InputsArgument,
    form: RecordFormOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    ignore: IgnoreOption = None,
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
    """Find who of a gallery speaks in each recording.

    Tables have a row for each match, and one for each recording that has none.
    """
    chosen = choose_form(form, output)
    options = ReadOptions(track=track, encoding=encoding, rate=rate, start=start, end=end)
    items = list(by_channel(expand(inputs), parse_channel(channel), **options))
    is_own = has_columns(COLUMNS, (field.name for field in fields(Search)), table_header=TITLE)
    protect(output, is_own, overwrite, [gallery, *inputs, *(item.path for item in items)])
    job = Job(model, device=device, precision=precision, ray=ray, voices=voices)
    names = known_voices.existing_gallery(gallery, job.model)
    job.ignore = known_voices.ignored(ignore, job.model, names)
    assert names
    with Tally(len(items), output) as tally, destination(output) as file:
        found = tally.watch(map(names.searched, job.hear_many(items, heard=tally.heard)))
        records = unless_all_failed(found, output)
        if chosen == "table":
            file.write(terminal(_grid(records)))
        else:
            rows = map(vars, records) if chosen == "jsonl" else _rows(records)
            write_rows(file, chosen, rows, flush=not output)
    raise typer.Exit(tally.status)


def _rows(records: Iterable[Search]) -> Iterator[dict[str, Any]]:
    for record in records:
        matches = [vars(match) | {"listen": times(match.turns)} for match in record.matches]
        for match in matches or [{}]:
            values = vars(record) | match
            yield {name: values.get(name) for name in COLUMNS}


def _grid(records: Iterable[Search]) -> Grid:
    rows = [
        [
            row["path"],
            ("a clone of " * row["clone"] + row["name"]) if row["name"] else "-",
            ", ".join(row["tags"] or ()),
            f"{row['voice']} ({row['verdict']})" if row["name"] else row["verdict"],
            row["listen"] or "",
            f"{row['score']:+.1f}" if row["name"] else "",
        ]
        for row in _rows(records)
    ]
    header = ["file", "name", "tags", "voice", "where", "score"]
    return Grid(TITLE, header, rows, ["No match does not rule anybody out.", CAUTION], 5)
