"""What is too large is refused at once, by a process that could not hold it."""

import gzip
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

from earwitness.errors import TableError
from earwitness.tables.reading import read_table

# The cap leaves 400 MB beyond what the imports take.
CAPPED = """
import resource, earwitness.cli.evaluate_command, earwitness.cli.train_command, pyarrow.parquet
from earwitness.cli.app import main
taken = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (taken + 400_000_000,) * 2)
main()
"""


def sparse(path, size=6 * 10**9):
    with path.open("wb") as file:
        file.write(b"id,label,score\n")
        file.truncate(size)


def repeated(line):
    return lambda path: path.write_bytes(gzip.compress(line * (10**6 // len(line))) * 400)


def one_long_cell_repeated(path):
    cells = pa.DictionaryArray.from_arrays([0] * 1500, ["x" * 10**6])
    pyarrow.parquet.write_table(pa.table({"id": cells}), path, store_schema=False)


def scores(path):
    path.write_text("id,label,score\na,spoof,0\nb,bonafide,1\n")


TOO_LARGE = {
    "evaluate huge.csv": (sparse, "limit for a table is 2 GB"),
    "evaluate zeros.csv": (lambda path: sparse(path, 19 * 10**8), "NUL characters"),
    "evaluate rows.csv.gz": (repeated(b"a.wav,spoof,0\n"), "100 times its own size"),
    "evaluate rows.jsonl.gz": (repeated(b'{"id": "a", "score": 0}\n'), "100 times its own size"),
    "evaluate line.csv.gz": (repeated(b"a,"), "in one line"),
    "evaluate blank.csv": (lambda path: path.write_bytes(b"\n" * 2 * 10**7), "10,000,000 rows"),
    "evaluate wide.csv": (lambda path: path.write_bytes(b"id" + b",a" * 10**5), "1,000 columns"),
    "evaluate cells.parquet": (one_long_cell_repeated, "100 times its own size"),
    "evaluate s.csv --replicates 10000000000": (scores, "the limit is 1,000,000"),
    "train huge.toml --train a.csv -o out": (sparse, "the limit is 1 MB"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a cap on memory")
@pytest.mark.parametrize("command", TOO_LARGE)
def test_a_limit_is_stated(tmp_path, command):
    (make, limit), words = TOO_LARGE[command], command.split()
    make(tmp_path / words[1])
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *words], cwd=tmp_path, capture_output=True, text=True
    )
    (line,) = run.stderr.splitlines()
    assert run.returncode in (1, 2) and line.startswith("error: ") and limit in line


def test_a_real_key_is_far_within_the_limits(tmp_path, monkeypatch):
    rows = (f"E_{n:07} E_{n:010} F - - - AC3 A{n % 32} spoof -\n" for n in range(900_000))
    (path := tmp_path / "key.gz").write_bytes(gzip.compress("".join(rows).encode(), 1))
    assert len(read_table(path, ())) == 900_000
    monkeypatch.setattr("earwitness.tables.sizes.MOST_CELLS", 10**5)
    with pytest.raises(TableError, match="100,000 cells"):
        read_table(path, ())
