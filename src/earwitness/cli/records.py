"""Writes records as they come: JSON lines, CSV, TSV, Parquet, or a command's own table."""

import io
import json
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from earwitness.cli.overwriting import Record, require_format
from earwitness.corpora.submissions import BINARY_FORMATS
from earwitness.errors import UsageError
from earwitness.files import replacing
from earwitness.progress import progress
from earwitness.tables import csv_line

log = logging.getLogger("earwitness")
FORM_OF_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".json": "jsonl",
}
SEPARATORS = {"csv": ",", "tsv": "\t"}
NAMES = {"reasons", "tags", "added", "also_named", "left_out"}  # of lists that fit in a cell
COUNTED = {"voices", "findings"}
FEWEST_COUNTED = 10  # progress through fewer files than this is shown in seconds of audio
LONG_WAIT_SECONDS = 2


class Tally(ExitStack):
    """Shows progress, reports each error once, and keeps the exit status.

    When the records go to a terminal they are the progress, and a bar only fills long waits.
    """

    def __init__(self, files: int = 0, output: Path | None = None) -> None:
        super().__init__()
        self._shares_screen = output is None and sys.stdout.isatty()
        self._counts = files >= FEWEST_COUNTED and not self._shares_screen
        self._goal = (files, "files") if self._counts else (None, "s of audio")
        self._advance: Callable[[float], None] | None = None
        self._errors: set[str] = set()
        self._lock, self._hidden_until = threading.Lock(), 0.0

    @property
    def status(self) -> int:
        return 1 if self._errors else 0

    def heard(self, seconds: float) -> None:
        # The bar starts with the audio, since a download may have shown its own before.
        with self._lock:
            if not self._advance and time.monotonic() > self._hidden_until:
                self._advance = self.enter_context(progress("Listening", *self._goal))
            if self._advance:
                self._advance(0 if self._counts else seconds)

    def watch(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if self._shares_screen:
                with self._lock:
                    self.close()
                    self._advance, self._hidden_until = None, time.monotonic() + LONG_WAIT_SECONDS
            if record.error and record.error not in self._errors:
                self._errors.add(record.error)
                log.error("%s", record.error)
            if self._counts and self._advance:
                self._advance(1)
            yield record


def choose_form(form: str | None, output: Path | None, *others: str) -> str:
    """`others` are more formats that the command writes, each with its name for a suffix."""
    if form in (*BINARY_FORMATS, "parquet") and not output:
        raise UsageError(f"--format {form} is not text, and needs -o")
    if form:
        return form
    if output:
        forms = FORM_OF_SUFFIX | {f".{name}": name for name in others}
        require_format(output, forms)
        return forms.get(output.suffix.lower(), "jsonl")
    return "table" if sys.stdout.isatty() else "jsonl"


@contextmanager
def destination(output: Path | None) -> Iterator[TextIO]:
    """A file appears only once it is whole."""
    if output is None:
        yield sys.stdout
        return
    with replacing(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_rows(file: TextIO, form: str, rows: Iterable[Mapping[str, Any]], *, flush: bool) -> None:
    """All but JSON count or leave out what is nested, and are UTF-8 on every system."""
    if form == "parquet":
        from earwitness.tables.writing import write_parquet  # Arrow is slow to import

        write_parquet(file.buffer, list(map(_flat, rows)))
        return
    if isinstance(file, io.TextIOWrapper):
        file.reconfigure(encoding="utf-8")
    for number, row in enumerate(rows):
        if form == "jsonl":
            file.write(json.dumps(row, default=vars) + "\n")
        else:
            flat = _flat(row)
            file.write("" if number else csv_line(flat, SEPARATORS[form]))
            file.write(csv_line(flat.values(), SEPARATORS[form]))
        if flush:
            file.flush()


def _cell(name: str, value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return ";".join(value) if name in NAMES else len(value) if name in COUNTED else value


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """A file name need not be valid Unicode."""
    row = {name: _cell(name, value) for name, value in row.items()}
    return {
        name: value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
        for name, value in row.items()
        if not isinstance(value, tuple)
    }
