"""CSV from whole columns, for lists too long to write cell by cell."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from earwitness.files import replacing
from earwitness.tables.spreadsheet import QUOTED, csv_cell, csv_line
from earwitness.tables.table import Texts, respelt

ROWS_A_BLOCK = 1 << 16
MAYBE_SPECIAL = rf"^[^\pL\pN./]|{QUOTED}"  # any other cell is written as it is


def write_columns(path: Path, columns: Mapping[str, Texts]) -> None:
    """The same bytes as `write_csv` gives for these columns' rows."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(csv_line(columns).encode())
        for start in range(0, min(map(len, columns.values())), ROWS_A_BLOCK):
            cells = (_cells(texts[start : start + ROWS_A_BLOCK]) for texts in columns.values())
            lines = pc.binary_join_element_wise(*cells, ",")
            block = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.writelines([block[0].as_buffer(), b"\n"])


def _cells(texts: Texts) -> Texts:
    coded = pc.dictionary_encode(texts)
    special = pc.match_substring_regex(values := coded.dictionary, MAYBE_SPECIAL)
    if not special.true_count:
        return texts
    spelt = respelt(values.filter(special), csv_cell)
    return pc.replace_with_mask(values, special, spelt).take(coded.indices)
