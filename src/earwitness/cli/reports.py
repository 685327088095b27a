"""The options that the commands on score files share, and how they print a report."""

import glob
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer

from earwitness.cli.overwriting import require_format
from earwitness.files import write_text
from earwitness.tables.rendering import Grid, render

Form = StrEnum("Form", ["table", "json", "markdown", "latex"])
Task = StrEnum("Task", ["detection", "speaker", "sasv"])
Unscored = StrEnum("Unscored", ["neutral", "exclude"])
FORM_OF_SUFFIX = {".json": Form.json, ".md": Form.markdown, ".tex": Form.latex}

KEY_HELP = "True labels: a manifest, a trial list or an official protocol."
FormOption = Annotated[
    Form | None, typer.Option("--format", help="[default: by the suffix of -o, else table]")
]
OutputOption = Annotated[Path | None, typer.Option("-o", "--output", help="Write to this file.")]
TaskOption = Annotated[Task | None, typer.Option(help="[default: told by the key's labels]")]
ColumnOption = Annotated[
    str | None, typer.Option(help="The score column, or a sum such as asv_score+cm_score.")
]
SubsetOption = Annotated[
    str | None, typer.Option(help="ASVspoof 2021: eval (the default), progress, hidden or all.")
]
UnscoredOption = Annotated[
    Unscored, typer.Option(help="Clips without a score count with a score of 0, or are left out.")
]
PriorOption = Annotated[float, typer.Option(help="The prior of a target, for speaker DCFs.")]
AsvScoresOption = Annotated[
    Path | None, typer.Option(help="A speaker verifier's scores, for the t-DCF.")
]
AsvKeyOption = Annotated[
    Path | None, typer.Option(help="The key of --asv-scores, if they hold no labels.")
]
ResampleOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Resample whole groups, such as speaker or attack."),
]
SeedOption = Annotated[int, typer.Option(min=0, help="The seed of the resampling.")]
PrintedFormOption = Annotated[Form, typer.Option("--format", help="The format of the report.")]
FalseRejectOption = Annotated[
    float | None, typer.Option(help="The share of humans, or true speakers, that may be rejected.")
]
FalseAcceptOption = Annotated[
    float | None, typer.Option(help="The share of fakes, or other speakers, that may be accepted.")
]
ExtrapolateOption = Annotated[
    bool,
    typer.Option("--extrapolate", help="Let too few clips to show a rate loosen its threshold."),
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace an existing model.")]


class Report(Protocol):
    def as_json(self) -> dict[str, Any]: ...
    def grids(self) -> list[Grid]: ...


def report_form(form: Form | None, output: Path | None) -> Form:
    if form or not output:
        return form or Form.table
    require_format(output, FORM_OF_SUFFIX)
    return FORM_OF_SUFFIX.get(output.suffix.lower(), Form.table)


def show(report: Report, form: Form, output: Path | None = None) -> None:
    if form == Form.json:
        text = json.dumps(report.as_json(), indent=2, allow_nan=False) + "\n"
    else:
        text = render(report.grids(), form)
    if output:
        write_text(output, text)
    else:
        sys.stdout.write(text)


def expand(files: str) -> list[Path]:
    """A file, or those of a comma-separated list of names and patterns."""
    if Path(files).exists():
        return [Path(files)]
    # Path.glob takes no absolute pattern. One that matches nothing stays, to be reported missing.
    found = (sorted(glob.glob(part)) or [part] for part in files.split(","))  # noqa: PTH207
    return [Path(name) for names in found for name in names]
