"""The one table reader: delimited text, JSON lines and Parquet, as tools and people save them."""

import csv
import gzip
import io
import json
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
from numpy.typing import NDArray

from earwitness.errors import TableError
from earwitness.tables.sizes import MOST_COLUMNS, require_bytes, require_shape, text_blocks
from earwitness.tables.spreadsheet import FORMULA_START
from earwitness.tables.table import Table, Texts, as_numpy, keyword
from earwitness.tables.vocabulary import AUDIO_SUFFIX, WORKBOOK_SUFFIXES

SEPARATORS = ("\t", ",", ";", "|", " ")
LINES_SEARCHED_FOR_HEADER = 20
JSON_START_CHARACTERS = 200
FENCE = r" *(?:```+|~~~+) ?\w* *"


def read_table(
    path: str | Path, names: Collection[str], *, quoted: bool = True, bare: str | None = None
) -> Table:
    """Read a table whose header, if it has one, holds some of the keywords `names`.

    Titles above the header, empty rows and spaces around cells are dropped. With `quoted` off, a
    quotation mark is a character like any other. With `bare`, a file that starts with the name of a
    recording is one column of that name.
    """
    path = Path(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise TableError(f"{path}: workbooks are not read; save the sheet as CSV UTF-8")
    try:
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', file.peek(JSON_START_CHARACTERS)):
                return _read_json_lines(path, text_blocks(path, file))
            text = _unfenced(path, b"".join(text_blocks(path, file)).decode("utf-8-sig"))
        if not re.search(r"\S", text):
            raise TableError(f"{path}: the file is empty")
        if re.search(r'(?m)^\s*\[?\s*\{\s*"[^"]*"\s*:', text[:JSON_START_CHARACTERS]):
            raise TableError(f"{path}: JSON must be one record a line, with nothing around them")
        if bare and re.search(AUDIO_SUFFIX, next(_bare_cells(text), (0, ""))[1]):
            return _read_bare(path, text, bare)
        return _read_delimited(path, text, names, quoted)
    except MemoryError:
        raise TableError(f"{path}: too large for the memory that is free") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TableError(f"{path}: line {line} is not UTF-8 text; save it as CSV UTF-8") from None
    except (pa.ArrowException, OSError, zlib.error, EOFError, csv.Error) as error:
        if getattr(error, "filename", None):  # the file could not be opened, and is named
            raise
        raise TableError(f"{path}: cannot be read: {error}") from None


def _unfenced(path: Path, text: str) -> str:
    """Blank the fence of a Markdown code block, which a table copied from a page may stand in."""
    head = islice(_lines(text), LINES_SEARCHED_FOR_HEADER)
    opening = next((line for line in head if re.fullmatch(FENCE, line[1])), None)
    if not opening or text.count('"', 0, opening.start()) % 2:  # then it is inside a cell
        return text
    inner, *after = re.split(rf"(?<=[\r\n]){FENCE}(?![^\r\n])", text[opening.end(1) :], maxsplit=1)
    if more := "".join(after).strip():
        raise TableError(
            f"{path}: text follows the table's Markdown fence ({more[:40]!r}); remove it"
        )
    return text[: opening.start()] + inner


def _read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile, read_schema

    with path.open("rb") as file:
        flat = [field.name for field in read_schema(file) if _is_flat(field.type)]
        source = ParquetFile(file, read_dictionary=flat)  # repeated text is counted, then spelt out
        groups = map(source.metadata.row_group, range(source.num_row_groups))
        require_shape(path, rows := source.metadata.num_rows, len(flat))
        require_bytes(path, sum(g.total_byte_size for g in groups), packed=True)
        table = source.read(flat, use_threads=False)
    texts = (c for column in table.columns for c in column.chunks if pa.types.is_dictionary(c.type))
    lengths = (pc.binary_length(pc.cast(c.dictionary, pa.string())).take(c.indices) for c in texts)
    require_bytes(
        path, rows * len(flat) + sum(pc.sum(n).as_py() or 0 for n in lengths), packed=True
    )
    return _from_arrow(path, table)


def _read_bare(path: Path, text: str, name: str) -> Table:
    cells = dict(_bare_cells(text))
    return Table(path, {name: pa.array(cells.values(), pa.string())}, np.array(list(cells)))


def _bare_cells(text: str) -> Iterator[tuple[int, str]]:
    """With their line numbers. Spaces and commas are part of a line's one cell."""
    lines = enumerate((line[1].strip() for line in _lines(text)), 1)
    return ((number, line.strip('"')) for number, line in lines if line and line[0] != "#")


def _read_json_lines(path: Path, texts: Iterable[bytes]) -> Table:
    """Block by block, so that nested values, such as each window's score, are never all held."""
    blocks = []
    for data in texts:
        if not (block := data.removeprefix(BOM_UTF8).strip()):
            continue
        try:
            first = dict(json.loads(block.partition(b"\n")[0]))
        except (TypeError, ValueError, RecursionError) as error:
            raise TableError(f"{path}: not one JSON record a line: {error}") from None
        # Left to itself, Arrow would turn an id such as 2024-01-31 into a timestamp.
        names = [name for name in first if isinstance(first[name], str)]
        require_shape(path, 1, len(first))
        records = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(pa.schema([(name, pa.string()) for name in names])),
        )
        flat = [field.name for field in records.schema if _is_flat(field.type)]
        blocks.append(records.select(flat).cast(pa.schema([(n, pa.string()) for n in flat])))
    return _from_arrow(path, pa.concat_tables(blocks, promote_options="default"))


def _is_flat(kind: Any) -> bool:
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind))


def _from_arrow(path: Path, source: Any) -> Table:
    columns = {
        keyword(name): pc.utf8_trim_whitespace(
            pc.cast(column, pa.string()).fill_null("").combine_chunks()
        )
        for name, column in zip(source.column_names, source.columns, strict=True)
    }
    return Table(path, columns, np.arange(1, source.num_rows + 1))


def _read_delimited(path: Path, text: str, names: Collection[str], quoted: bool) -> Table:
    head = [line[1] for line in islice(_lines(text), LINES_SEARCHED_FOR_HEADER)]
    header_line, separator = _find_header(head, names)
    has_header = header_line is not None
    skipped = header_line if header_line is not None else _count_comments(head)
    separator = separator or _find_separator(head[skipped:])
    start = next((line.start() for line in islice(_lines(text), skipped, None)), len(text))
    text = text[start:]
    has_quotes = quoted and '"' in text
    if columns := None if has_quotes else _split_regular(text, separator, has_header):
        lines = np.arange(len(columns[0])) + skipped + 1
    else:
        rows, lines = _split(path, text, separator, skipped, has_quotes)
        columns, lines = _gather(path, rows, lines, has_header)
    if quoted and separator in ",\t" and "'" in text:
        columns = [pc.replace_substring_regex(c, f"^'({FORMULA_START})", r"\1") for c in columns]
    titles = [str(number + 1) for number in range(len(columns))]
    if has_header:
        titles = [keyword(c[0].as_py()) or n for c, n in zip(columns, titles, strict=True)]
        if twice := next((title for title in titles if titles.count(title) > 1), None):
            raise TableError(f"{path}: line {lines[0]} names the column {twice!r} twice")
        columns, lines = [column[1:] for column in columns], lines[1:]
    return Table(path, dict(zip(titles, columns, strict=True)), lines, has_header)


def _lines(text: str) -> Iterator[re.Match[str]]:
    return re.finditer(r"(?!\Z)([^\r\n]*)(?:\r\n|\r|\n|\Z)", text)


def _count_comments(head: list[str]) -> int:
    """How many lines come before the data: blank ones, `#` ones and Excel's `sep=;`."""
    is_data = (not re.match(r"\s*(#|sep=.$|$)", line) for line in head)
    return next((number for number, found in enumerate(is_data) if found), len(head))


def _find_header(head: list[str], names: Collection[str]) -> tuple[int | None, str | None]:
    """The first line and separator that give the most of `names`."""
    best: tuple[int | None, str | None] = (None, None)
    most = 0.0
    for number, line in enumerate(head):
        for separator in SEPARATORS:
            if separator == " " and re.search(r"[\t,;|]|^#", line):
                continue
            cells = [keyword(cell.strip().strip('"')) for cell in line.split(separator)]
            # A title such as "Score report" loses to a real header with as many names.
            found = sum(cell in names for cell in cells) - (0.5 if separator == " " else 0)
            if found > most:
                best, most = (number, separator), found
    return best


def _find_separator(head: list[str]) -> str:
    """The separator of a table without a header."""
    lines = [line.strip() for line in head if line.strip()]
    for separator in ("\t", ";"):
        if all(separator in line for line in lines):
            return separator
    spaced = all(re.search(r"[^,\s] +[^,\s]", line) for line in lines)
    return "," if not spaced and all("," in line for line in lines) else " "


def _split_regular(text: str, separator: str, has_header: bool) -> list[Texts] | None:
    """The columns of a table with no blank or ragged line, as programs write it; else None."""
    first = next(_lines(text), None)
    if first is None or (separator == " " and "\t" in text):
        return None
    names = list(map(str, range(first[1].count(separator) + 1)))
    if len(names) > MOST_COLUMNS:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    edges = [columns[0], columns[-1][:1] if has_header else columns[-1]]
    filled = (pc.min(pc.binary_length(c)).as_py() for c in (columns if separator == " " else edges))
    return columns if all(filled) else None


def _split(
    path: Path, text: str, separator: str, skipped: int, has_quotes: bool
) -> tuple[Any, NDArray[np.int64]]:
    """An Arrow array of each row's cells, and each row's line number."""
    if has_quotes:
        return _split_quoted(path, text, separator, skipped)
    rows = pc.split_pattern(pa.array([text.replace("\r\n", "\n").replace("\r", "\n")]), "\n")[0]
    lines = np.arange(len(rows)) + skipped + 1
    if separator == " ":
        return pc.ascii_split_whitespace(pc.utf8_trim_whitespace(rows.values)), lines
    return pc.split_pattern(rows.values, separator), lines


def _split_quoted(
    path: Path, text: str, separator: str, skipped: int
) -> tuple[Any, NDArray[np.int64]]:
    trimmed = (re.sub(r'" +(?=[\r\n]*$)', '"', line) for line in io.StringIO(text, newline=""))
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    offsets, lines = [0], [skipped + 1]
    try:
        for row in reader:
            cells += row
            offsets.append(len(cells))
            lines.append(skipped + reader.line_num + 1)
    except csv.Error as error:
        raise TableError(f"{path}: line {lines[-1]} has a stray quotation mark ({error})") from None
    return pa.ListArray.from_arrays(offsets, pa.array(cells, pa.string())), np.array(lines[:-1])


def _gather(
    path: Path, rows: Any, lines: NDArray[np.int64], has_header: bool
) -> tuple[list[Texts], NDArray[np.int64]]:
    """Turn rows into columns, without empty rows. Under a header, a row may end early."""
    cells, offsets = pc.utf8_trim_whitespace(rows.flatten()), as_numpy(rows.offsets)
    filled = np.flatnonzero(as_numpy(pc.not_equal(cells, "")))
    bounds = np.searchsorted(filled, offsets)
    kept = bounds[1:] > bounds[:-1]
    if not kept.any():
        raise TableError(f"{path}: the file has no rows")
    starts, lines = offsets[:-1][kept], lines[kept]
    widths = filled[bounds[1:][kept] - 1] + 1 - starts  # up to the last cell that is not empty
    width = int(widths[0] if has_header else np.median(widths))
    require_shape(path, len(lines), width)
    if (ragged := widths > width if has_header else widths != width).any():
        row = ragged.argmax()
        raise TableError(
            f"{path}: line {lines[row]} has {widths[row]} cells where "
            f"{'the header has' if has_header else 'other lines have'} {width}"
            + ("; a value that holds the separator needs quotes" if widths[row] > width else "")
        )
    places = (pa.array(starts + number, mask=widths <= number) for number in range(width))
    return [cells.take(place).fill_null("") for place in places], lines
