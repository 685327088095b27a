"""CSV that a spreadsheet shows as text, and that `read_table` reads back unchanged."""

import re
from collections.abc import Iterable
from pathlib import Path

from earwitness.files import replacing

# Apostrophes count as a possible start, so that the one added here can always be told apart.
FORMULA_START = r"['\s]*[=+\-@]"
_FORMULA = re.compile(FORMULA_START)
_HARMLESS = re.compile(r"-|[+-]\d+(\.\d*)?([eE][+-]?\d+)?")
QUOTED = r'[",;\t\r\n]'
_NEEDS_QUOTES = re.compile(QUOTED)


def csv_line(values: Iterable[object], separator: str = ",") -> str:
    """One row, with its line end. None is an empty cell; a would-be formula gets an apostrophe."""
    return separator.join(map(csv_cell, values)) + "\n"


def write_csv(path: Path, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(csv_line(header))
        file.writelines(map(csv_line, rows))


def csv_cell(value: object) -> str:
    text = "" if value is None else str(value)
    if isinstance(value, int | float):
        return text
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
