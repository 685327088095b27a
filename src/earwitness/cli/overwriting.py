"""The one rule for output: a command replaces only a file of the kind that it writes itself.

That is told by the content, so it holds for a copy too, and for what earlier releases wrote.
"""

import json
import re
import struct
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeAlias, TypeVar

import typer

from earwitness.errors import DAMAGE, DataError, EarwitnessError, UsageError
from earwitness.files import holds_data, not_ours
from earwitness.tables.vocabulary import MEDIA_SUFFIXES, WORKBOOK_SUFFIXES

IsOwn: TypeAlias = Callable[[Path], bool]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that this command did not write.")
]
FORMAT_SUFFIXES = {
    *(".csv", ".tsv", ".parquet", ".jsonl", ".md", ".tex", ".npz", ".safetensors", ".json"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".html", ".xml", ".yaml", ".yml", ".docx", ".pdf"),
    *(".png", ".svg", ".npy", ".pt", ".pkl", ".h5", ".onnx", ".feather", ".sqlite", ".db"),
    ".rttm",
    *WORKBOOK_SUFFIXES,
}
READ_BYTES = 1 << 25
SCORE = r"-?\d+(\.\d{1,6}|(\.\d+)?e-\d+)"
SUBMISSIONS = {
    "asvspoof2021": rf"(\S+ {SCORE}\n)++\Z",
    "rttm": r"(SPEAKER \S+ 1 \S+ \S+ <NA> <NA> voice\d\S* <NA> <NA>\n)++\Z",
    "asvspoof5": rf"(spk\t)?filename\tcm-score\S*(\t\S+)*\n((\S+\t)+{SCORE}\n)++\Z",
}


class Fallible(Protocol):
    @property
    def error(self) -> str | None: ...


Record = TypeVar("Record", bound=Fallible)


def protect(
    output: Path | None, is_own: IsOwn, overwrite: bool, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Not even `overwrite` lets a result replace a recording, or a file that it is made from."""
    if output is None:
        return
    if output.suffix.lower() in MEDIA_SUFFIXES:
        raise UsageError(f"{output}: this names a recording, which a result must not overwrite")
    if output.is_dir():
        raise UsageError(f"{output}: this is a folder; name a file")
    if not holds_data(output):
        return
    for name in filter(None, inputs):
        with suppress(OSError, ValueError):
            if output.samefile(name):
                raise UsageError(f"{output}: this is an input, and would be overwritten")
    with suppress(*DAMAGE, EarwitnessError):
        if overwrite or is_own(output):
            return
    raise not_ours(output)


def require_format(output: Path, written: Collection[str]) -> None:
    """Refuse a suffix that names a format, unless it is one of those that are `written`."""
    if (suffix := output.suffix.lower()) in FORMAT_SUFFIXES and suffix not in written:
        raise UsageError(f"{output}: this command writes no {suffix}; use {', '.join(written)}")


def unless_all_failed(records: Iterable[Record], *outputs: Path | None) -> Iterator[Record]:
    """Ends in an error if the records hold nothing but errors, and would replace a result."""
    any_read = False
    for record in records:
        any_read |= not record.error
        yield record
    for output in () if any_read else outputs:
        if output and holds_data(output):
            raise DataError(f"{output}: left as it was, since nothing could be read")


def starts_like(pattern: str) -> IsOwn:
    return lambda path: bool(re.match(pattern, _start(path).decode(errors="replace")))


def is_report(json_start: str, second_column: str) -> IsOwn:
    """Of `evaluate` or `compare`: JSON, or a table for a terminal, Markdown or LaTeX."""
    title = r".*\r?\n|\*\*.*\s+\| |\\begin\{table\}(.*\n){5}"
    return starts_like(rf"\{{\s+{json_start}|({title})metric[ |&]+{second_column}\b")


def has_columns(*layouts: Iterable[str], table_header: str) -> IsOwn:
    """Exactly those of one of the `layouts`."""
    listed = list(map(list, layouts))
    return lambda path: starts_like(table_header)(path) or columns_of(path) in listed


def holds_submission(form: str) -> IsOwn:
    def is_own(path: Path) -> bool:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return archive.namelist() == [f"{form.removeprefix('ara-df-')}_preds.csv"]
        return form in SUBMISSIONS and starts_like(SUBMISSIONS[form])(path)

    return is_own


def holds_records(kind: Any, table_header: str, form: str) -> IsOwn:
    """Records of the dataclass `kind` with no column added, or a submission in this `form`."""
    names = {field.name for field in fields(kind)}

    def is_own(path: Path) -> bool:
        if holds_submission(form)(path) or starts_like(table_header)(path):
            return True
        return {"verdict", "score", "model", "error"} < set(columns_of(path)) <= names

    return is_own


def columns_of(path: Path) -> list[str]:
    first = _start(path).partition(b"\n")[0]
    if first.startswith(b"PAR1"):
        from pyarrow.parquet import read_schema  # Arrow is slow to import

        return list(read_schema(path).names)
    return list(json.loads(first) if first.startswith(b"{") else re.split("[,\t]", first.decode()))


def is_figure(sizes_inches: Iterable[tuple[float, float]], dots_an_inch: int) -> IsOwn:
    """Drawn by Matplotlib at one of these sizes."""
    marks = []
    for size in sizes_inches:
        width, height = (b"%g" % (72 * inches) for inches in size)
        pixels = struct.pack(">2I", *(round(dots_an_inch * inches) for inches in size))
        marks += [b"IHDR" + pixels, b'width="%bpt" height="%bpt"' % (width, height)]
        marks += [b"/MediaBox [ 0 0 %b %b ]" % (width, height)]
    return lambda path: b"Matplotlib" in (data := _start(path)) and any(m in data for m in marks)


def _start(path: Path) -> bytes:
    """In whole lines."""
    with path.open("rb") as file:
        return file.read(READ_BYTES) + file.readline(READ_BYTES)
