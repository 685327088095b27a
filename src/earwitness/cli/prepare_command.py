"""`earwitness prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.overwriting import OverwriteOption
from earwitness.corpora import preparation
from earwitness.tables.rendering import Grid, terminal

CORPUS_HELP = (
    "asvspoof2019-la, asvspoof2021-la, asvspoof2021-df, asvspoof5, in-the-wild, ara-df, "
    "common-voice, voxceleb, or folders (named like real and fake)."
)


def prepare(
    corpus: Annotated[str, typer.Argument(help=CORPUS_HELP)],
    folder: Annotated[Path, typer.Argument(help="The corpus, as downloaded and unpacked.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the lists.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Write manifests and trial lists for a corpus, and report missing audio."""
    prepared = preparation.prepare(corpus, folder, output, overwrite=overwrite)
    rows = [[str(one.path), f"{one.rows:,}", f"{len(one.missing):,}"] for one in prepared]
    print(terminal(Grid(corpus, ["list", "rows", "missing"], rows)), end="")
    if any(one.missing for one in prepared):
        raise typer.Exit(1)
