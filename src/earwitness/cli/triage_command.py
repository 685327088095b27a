"""`earwitness triage`."""

from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from earwitness.cli import known_voices
from earwitness.cli.options import (
    DeviceOption,
    EncodingOption,
    GalleryArgument,
    IgnoreOption,
    ModelOption,
    PrecisionOption,
    RateOption,
    RayOption,
)
from earwitness.cli.overwriting import OverwriteOption, has_columns, protect, unless_all_failed
from earwitness.cli.records import Tally, choose_form, destination, write_rows
from earwitness.cli.reporting import protect_page
from earwitness.cli.reports import OutputOption
from earwitness.errors import UsageError
from earwitness.gallery.triage import AGENT, WATCHLIST, Call, calls_in, worklist
from earwitness.inference.inputs import by_channel
from earwitness.inference.jobs import Job
from earwitness.inference.wording import CAUTION, times
from earwitness.tables.rendering import Grid, terminal

Form = StrEnum("Form", ["table", "jsonl", "csv", "tsv", "parquet", "html"])
TITLE = "Calls, the most urgent first"
COLUMNS = ("rank", "path", "id", "claimed", "verdict", "score", "flags", "why", "listen", "error")


def triage(
    gallery: GalleryArgument,
    calls: Annotated[
        str, typer.Argument(help="A manifest, which may have a claimed column; or a folder.")
    ],
    form: Annotated[
        Form | None,
        typer.Option("--format", help="[default: by -o, else table on a terminal, else jsonl]"),
    ] = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    watchlist: Annotated[str, typer.Option(metavar="TAG", help="Of those to flag.")] = WATCHLIST,
    ignore: IgnoreOption = None,
    encoding: EncodingOption = None,
    rate: RateOption = None,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    ray: RayOption = None,
) -> None:
    """Rank calls: synthetic callers, watchlist matches, false claims and repeat callers.

    Voices with the tag agent are left out, as are those of --ignore.
    """
    chosen, (inputs, claims) = choose_form(form, output, "html"), calls_in(calls)
    items = list(by_channel(inputs, None, encoding=encoding, rate=rate))
    read: list[str | Path] = [gallery, calls, *(item.path for item in items)]
    if chosen == "html":
        protect_page(output, "worklist", overwrite, read)
    else:
        is_own = has_columns(COLUMNS, (field.name for field in fields(Call)), table_header=TITLE)
        protect(output, is_own, overwrite, read)
    job = Job(model, device=device, precision=precision, ray=ray)
    names = known_voices.existing_gallery(gallery, job.model)
    assert names
    if watchlist != WATCHLIST and not names.voices(watchlist):
        raise UsageError(f"--watchlist {watchlist}: nobody in {gallery} has this tag")
    job.ignore = names.voices(AGENT) + known_voices.ignored(ignore, job.model, names)
    with Tally(len(items), output) as tally:
        hearings = unless_all_failed(tally.watch(job.hear_many(items, heard=tally.heard)), output)
        ranked = worklist(names, hearings, claims, watchlist)
    with destination(output) as file:
        if chosen == "html":
            from earwitness.inference.pages import page  # only a page pays for importing Jinja

            file.write(page("worklist", calls=ranked, model=job.model.version))
        elif chosen == "table":
            file.write(terminal(_grid(ranked)))
        else:
            write_rows(file, chosen, map(vars if chosen == "jsonl" else _row, ranked), flush=False)
    raise typer.Exit(tally.status)


def _row(call: Call) -> dict[str, Any]:
    values = vars(call) | {
        "flags": ";".join(flag.kind for flag in call.flags),
        "why": "; ".join(flag.why for flag in call.flags),
        "listen": "; ".join(times(flag.turns) or "-" for flag in call.flags),
    }
    return {name: values[name] for name in COLUMNS}


def _grid(calls: list[Call]) -> Grid:
    rows = [
        [str(call.rank), call.id, flag.kind, flag.why, times(flag.turns, 2)]
        for call in calls
        for flag in call.flags
    ]
    notes = [f"Calls with no flag: {sum(not call.flags for call in calls)}.", CAUTION]
    return Grid(TITLE, ["rank", "call", "flag", "why", "where"], rows, notes, 5)
