"""The limits on a table. Each is checked before the memory that it guards is taken."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path

from earwitness.errors import TableError

MOST_BYTES = 2 * 10**9
MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 10_000_000, 1000, 200_000_000
LONGEST_LINE_BYTES = 1 << 24
MOST_EXPANSION = 100  # real tables shrink to about a tenth
HARMLESS_BYTES = 1 << 25
BLOCK_BYTES = 1 << 22


def text_blocks(path: Path, file: io.BufferedIOBase) -> Iterator[bytes]:
    """All of the file, in blocks of whole lines."""
    require_bytes(path, path.stat().st_size)
    size = rows = 0
    while block := file.read(BLOCK_BYTES):
        if b"\0" in block + (rest := file.readline(LONGEST_LINE_BYTES)):
            raise TableError(
                f"{path}: holds NUL characters, so is not UTF-8 text; save as CSV UTF-8"
            )
        if len(rest) == LONGEST_LINE_BYTES and b"\r" not in rest:
            raise _over(path, f"{LONGEST_LINE_BYTES >> 20} MB in one line")
        size, rows = size + len(block + rest), rows + (block.count(b"\n") or block.count(b"\r"))
        require_bytes(path, size, packed=isinstance(file, gzip.GzipFile))
        require_shape(path, rows, 1)
        yield block + rest


def require_bytes(path: Path, size: int, *, packed: bool = False) -> None:
    if size > MOST_BYTES:
        raise _over(path, f"{MOST_BYTES // 10**9} GB")
    if packed and size > max(HARMLESS_BYTES, MOST_EXPANSION * path.stat().st_size):
        raise _over(path, f"{MOST_EXPANSION} times its own size when it is unpacked")


def require_shape(path: Path, rows: int, columns: int) -> None:
    for count, most, unit in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise _over(path, f"{most:,} {unit}")


def _over(path: Path, limit: str) -> TableError:
    return TableError(f"{path}: too large; the limit for a table is {limit}")
