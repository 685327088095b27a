"""`earwitness gallery`."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.options import GalleryArgument
from earwitness.cli.overwriting import OverwriteOption, protect, require_format, starts_like
from earwitness.cli.records import choose_form, write_rows
from earwitness.errors import UsageError
from earwitness.gallery.store import Store
from earwitness.tables.rendering import Grid, terminal

Action = StrEnum("Action", ["list", "rename", "tag", "remove", "export"])
Form = StrEnum("Form", ["table", "jsonl", "csv", "tsv"])
USAGE = "list, rename NAME NEW, tag NAME [TAG]..., remove NAME... or export FILE"


def gallery(
    gallery: GalleryArgument,
    action: Annotated[Action, typer.Argument()] = Action.list,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    form: Annotated[
        Form | None,
        typer.Option("--format", help="Of the list.  [default: table on a terminal, else jsonl]"),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Another way to name the exported file.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Look after a gallery: list, rename NAME NEW, tag NAME [TAG]..., remove NAME..., export FILE.

    tag replaces a name's tags. remove leaves nothing of the names in the file. export writes all
    of it, as JSON lines (.jsonl) or as a gallery (.sqlite, .db).
    """
    store, log = Store(gallery), logging.getLogger("earwitness")
    match [action.value, *(words or ())], output:
        case ["list"], None:
            _list(store, choose_form(form, None))
        case ["rename", name, new], None:
            store.rename(name, new)
        case ["tag", name, *tags], None:
            store.retag(name, tags)
        case ["remove", name, *names], None:
            store.remove(name, *names)
            log.info("Removed %s", ", ".join([name, *names]))
        case (["export", target], None) | (["export"], Path() as target):
            require_format(path := Path(target), (".jsonl", ".sqlite", ".db"))
            protect(
                path, starts_like(r'\{"name": .*, "head": .*, "recordings": '), overwrite, [gallery]
            )
            store.export(path)
        case _:
            raise UsageError(f"give {USAGE}")


def _list(store: Store, form: str) -> None:
    entries = store.entries()
    if form != "table":
        return write_rows(sys.stdout, form, map(vars, entries), flush=False)
    rows = [
        [one.name, ", ".join(one.tags), str(one.recordings), f"{one.speech_seconds:.0f}"]
        for one in entries
    ]
    header = ["name", "tags", "recordings", "seconds"]
    sys.stdout.write(terminal(Grid(f"Names: {len(rows):,}", header, rows, text_columns=2)))
