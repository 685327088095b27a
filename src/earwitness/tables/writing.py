"""Tables that Arrow writes: Parquet, and CSV too long to write cell by cell."""

from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from earwitness.tables.spreadsheet import QUOTED, csv_cell, csv_line
from earwitness.tables.table import Texts, respelt

ROWS_A_BLOCK = 1 << 16
MAYBE_SPECIAL = rf"^[^\pL\pN./]|{QUOTED}"  # any other cell is written as it is


def csv_blocks(columns: Mapping[str, Texts]) -> Iterator[bytes]:
    """The same bytes as `write_csv` gives for these columns' rows."""
    yield csv_line(columns).encode()
    for start in range(0, min(map(len, columns.values())), ROWS_A_BLOCK):
        cells = (_cells(texts[start : start + ROWS_A_BLOCK]) for texts in columns.values())
        lines = pc.binary_join_element_wise(*cells, ",")
        block = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        yield from (block[0].as_buffer(), b"\n")


def write_parquet(file: IO[bytes], rows: Sequence[Mapping[str, Any]]) -> None:
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), data := pa.BufferOutputStream())
    file.write(data.getvalue())


def _cells(texts: Texts) -> Texts:
    coded = pc.dictionary_encode(texts)
    special = pc.match_substring_regex(values := coded.dictionary, MAYBE_SPECIAL)
    if not special.true_count:
        return texts
    spelt = respelt(values.filter(special), csv_cell)
    return pc.replace_with_mask(values, special, spelt).take(coded.indices)
