import gzip
import json
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.errors import TableError
from earwitness.tables import csv_line, write_csv
from earwitness.tables.reading import read_table
from earwitness.tables.writing import csv_blocks

NAMES = ("id", "score")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, NAMES, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,score\né a,-1.5\n007,2\n",
        "\ufeffid,score\r\né a,-1.5\r\n007,2",
        "id,score\ré a,-1.5\r007,2\r",
        "id;score\né a;-1,5\n007;2\n;\n;\n",
        "sep=;\nid;score;\né a;\u22121,5;\n007;2,0;\n",
        "id\tscore\né a\t-15e-1\n007\t+2\n",
        'Score report\n\n" ID ","Score"\n"é a","-1,5" \n  \n"007", "2"\n',
        "Exported,today\n,\nScore , Id\n-1.5 , é a\n,\n2,007\n",
        "```csv\nid,score\né a,-1.5\n007,2\n```\n",
        "The scores:\r\n\r\n~~~\r\nid,score\r\né a,-1.5\r\n007,2\r\n~~~",
        ",id,score\n0,é a,-1.5\n1,007,2\n",
        'id score\n"é a" -1.5\n007  2\n',
        '{"id": "é a", "score": -1.5, "windows": [{"end": 1}]}\n\n{"id": "007", "score": 2}\n',
    ],
)
def test_saved_forms_read_alike(read, text):
    table = read(text)
    assert table.text("id") == ["é a", "007"]
    assert table.numbers("score").tolist() == [-1.5, 2]


def test_compressed_and_parquet(read, tmp_path):
    assert read(gzip.compress(b"id,score\na,1\n"), "t.csv.gz").text("id") == ["a"]
    source = pa.table({"id": [7, 8], "score": [0.1 + 0.2, None], "audio": [b"\xff", b""]})
    pyarrow.parquet.write_table(source, tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", NAMES)
    assert list(table.columns) == ["id", "score"]
    assert table.text("id") == ["7", "8"]
    np.testing.assert_array_equal(table.numbers("score"), [0.1 + 0.2, np.nan])


def test_json_blocks_may_differ_in_type(read, monkeypatch):
    monkeypatch.setattr("earwitness.tables.sizes.BLOCK_BYTES", 5)
    table = read('\ufeff{"score": null}\n{"score": 1, "error": "x"}\n{"score": 0.5}\n\n')
    assert (table.text("score"), table.text("error")) == (["", "1", "0.5"], ["", "x", ""])


def test_json_ids_stay_text(read):
    assert read(json.dumps({"id": "2024-01-31"})).text("id") == ["2024-01-31"]


@pytest.mark.parametrize(
    "text",
    ["# x\na  1.5 \n b\t2\n", "a,1.5\nb,2\n", "a;1,5\nb;2", "```\na 1.5\nb 2\n```", "a 1,5\nb 2,0"],
)
def test_without_a_header(read, text):
    table = read(text)
    assert not table.has_header
    assert (table.text("1"), table.numbers("2").tolist()) == (["a", "b"], [1.5, 2])


def test_a_fence_inside_a_cell_is_text(read):
    assert read('id,score\n"a\n```\nb",1\n').text("id") == ["a\n```\nb"]


def test_bare_quotes_when_quoting_is_off(read):
    assert read('id\tsaid\na\t"Hi\nb\tx"\n', quoted=False).text("said") == ['"Hi', 'x"']


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (",,\n", "no rows"),
        ("id,score\né,1\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("id,score\na,1\n".encode("utf-16"), "not UTF-8"),
        ("id,score\na,1\n".encode("utf-16-le"), "not UTF-8"),
        ("id,score\na,1\n\nb,1,5\n", "line 4 has 3 cells"),
        ("a 1\nb\nc 3\n", "line 2 has 1 cells"),
        ('id,score\n"a,1\nb,2\n', "line 2 has a stray quotation mark"),
        ("id,score,Score\na,1,2\n", "'score' twice"),
        ("id,score\na,1\nb,#DIV/0!\n", r"not a number: line 3 \('#DIV/0!'\)"),
        ('id,score\n"a\nb",1\nc,nan\n', "not finite: line 4"),
        ("```\nid,score\na,x\n```\n", "not a number: line 3"),
        ("```\nid,score\na,1\n```\nb,2\n", "text follows the table's Markdown fence"),
        ("id,score\na,1e999\n", "not finite"),
        ("id;score\na;1,234\nb;5\n", "decimals or thousands"),
        ("id;score\na;1,5\nb;2.5\n", "decimals or thousands"),
        ('[\n {\n  "id": "a", "score": 1}\n]', "one record a line"),
        ('```json\n{"id": "a", "score": 1}\n```', "one record a line"),
        ("id,value\na,1\n", "no column 'score'"),
        ('{"id": "a", "score": 1}\n{"id": "b", "sco', "cannot be read"),
    ],
)
def test_faults_name_their_cause(read, content, cause):
    with pytest.raises(TableError, match=cause):
        table = read(content)
        table.numbers(table.require("score"))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_other_files_are_refused_by_name(read, name):
    with pytest.raises(TableError, match=name):
        read(b"PK\x03\x04", name)


def test_formulas_are_neutralised_and_numbers_are_not():
    values = ["=1+1", "@x", "-a", "\t+b", "a,b", -1.5, "-2", "-", None, np.float32(-0.5)]
    assert csv_line(values) == "'=1+1,'@x,'-a,\"'\t+b\",\"a,b\",-1.5,-2,-,,-0.5\n"


@given(
    st.sampled_from(["", "id,score\n", "id score\r\n"]),
    st.lists(st.sampled_from(["a,1\n", "a 1\n", "b, \r", ",2\n", "\n", "a  1\n", "a,1,\n", "c"])),
)
def test_the_quick_path_changes_nothing(tmp_path_factory, header, lines):
    path = tmp_path_factory.getbasetemp() / "paths.csv"
    path.write_text(header + "".join(lines[:3]), newline="")

    def outcome():
        try:
            table = read_table(path, NAMES)
        except TableError as error:
            return str(error)
        return table.lines.tolist(), {name: table.text(name) for name in table.columns}

    quick = outcome()
    with mock.patch("earwitness.tables.reading._split_regular", return_value=None):
        assert outcome() == quick


cell = st.text("ab=+-@'\",;\t\r\n 1é").map(str.strip)


@given(st.lists(st.tuples(cell.filter(bool), cell), max_size=4))
def test_written_text_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(path, NAMES, rows)
    table = read_table(path, NAMES)
    assert list(zip(table.text("id"), table.text("score"), strict=True)) == rows


any_cell = cell | st.text("a=-1 \N{NO-BREAK SPACE}\x1c'/", max_size=3)


@given(st.lists(st.tuples(any_cell, any_cell), max_size=7))
def test_columns_are_written_as_rows_are(tmp_path_factory, rows):
    slow, quick = (tmp_path_factory.getbasetemp() / name for name in ("rows.csv", "columns.csv"))
    write_csv(slow, NAMES, rows)
    columns = {name: pa.array([row[n] for row in rows], "string") for n, name in enumerate(NAMES)}
    with mock.patch("earwitness.tables.writing.ROWS_A_BLOCK", 3):
        quick.write_bytes(b"".join(csv_blocks(columns)))
    assert quick.read_bytes() == slow.read_bytes()
