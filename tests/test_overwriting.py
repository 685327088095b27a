"""No command destroys what it did not write."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from released.record import FORMAT_1, workshop

from earwitness.inference.jobs import Job
from earwitness.tables.reading import read_table

MODEL = "--model calibrated"
DETECT, VERIFY = f"detect test.csv {MODEL}", f"verify voice0.wav voice3.wav {MODEL}"
EVALUATE = "evaluate scores.csv --key test.csv"
COMPARE = "compare scores.csv scores.csv --key test.csv --replicates 20"
WRITES = {
    **{f"d.{end}": f"{DETECT} -o" for end in ("csv", "tsv", "jsonl", "parquet")},
    **{
        f"d.{form}": f"{DETECT} --format {form} -o"
        for form in ("table", "asvspoof2021", "asvspoof5")
    },
    "d.zip": f"{DETECT} --format ara-df-track1 -o",
    **{f"d.{end}": f"detect test0.wav {MODEL} --plot" for end in ("png", "pdf", "svg")},
    **{f"v.{end}": f"{VERIFY} -o" for end in ("csv", "jsonl")},
    **{f"v.{form}": f"{VERIFY} --format {form} -o" for form in ("table", "asvspoof5")},
    **{f"e.{end}": f"embed voice0.wav {MODEL} -o" for end in ("npz", "safetensors")},
    **{f"e.{end}": f"{EVALUATE} -o" for end in ("json", "md", "tex", "txt")},
    **{f"c.{end}": f"{COMPARE} -o" for end in ("json", "md", "tex", "txt")},
    "f.csv": "fuse --dev scores.csv,scores.csv --key test.csv scores.csv scores.csv -o",
}
HEADER_OF_RELEASE_2 = (
    "path,id,channel,verdict,score,spoof_probability,prior,seconds,speech_seconds,truncated,"
    "damaged_packets,model,error"
)


@pytest.fixture
def run(cli, tmp_path):
    with workshop(tmp_path):
        shutil.copytree(FORMAT_1 / "calibrated", "calibrated")
        rows = (f"test{n}.wav,{n - 9 * (n % 2)}\n" for n in range(8))
        Path("scores.csv").write_text("path,score\n" + "".join(rows))
        yield lambda command: cli(*command.split())


def assert_kept(run, command, path, status=2):
    before, done = Path(path).read_bytes(), run(command)
    assert done.status == status and f"{Path(path).name}: " in done.err.splitlines()[-1]
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("name", WRITES)
def test_only_its_own_output_is_replaced_unasked(run, name):
    command = f"{WRITES[name]} {name}"
    Path(name).touch()  # as mktemp leaves it
    assert [run(command).status for _ in range(2)] == [0, 0]
    for other in "test.csv", "calibrated/model.safetensors", "calibrated/config.json":
        shutil.copy(other, name)
        assert_kept(run, command, name)
    assert run(f"{command} --overwrite").status == run(command).status == 0


def test_another_commands_output_and_an_annotated_one_are_kept(run):
    assert run(f"{VERIFY} -o out.csv").status == run(f"{EVALUATE} -o out.md").status == 0
    assert_kept(run, f"{DETECT} -o out.csv", "out.csv")
    assert_kept(run, f"{COMPARE} -o out.md", "out.md")
    Path("out.csv").write_text(f"{HEADER_OF_RELEASE_2},my notes\n")
    assert_kept(run, f"{DETECT} -o out.csv", "out.csv")
    Path("out.csv").write_text(f"{HEADER_OF_RELEASE_2}\n")
    assert run(f"{DETECT} -o out.csv").status == 0


def test_recordings_inputs_and_embeddings_are_kept(run):
    shutil.copy("test0.wav", "call.sln")
    shutil.copy(FORMAT_1 / "embeddings.npz", "her.npz")
    Path("t.txt").write_text("her.npz voice2.wav\n")
    assert_kept(run, f"{DETECT} -o call.sln --overwrite", "call.sln")
    assert_kept(run, f"{DETECT} -o test.csv --overwrite", "test.csv")
    assert_kept(run, f"verify --trials t.txt {MODEL} --format jsonl -o her.npz", "her.npz")
    assert run(f"embed voice0.wav {MODEL} -o her.npz").status == 0


def test_evaluations_plots_follow_the_rule(run):
    assert [run(f"{EVALUATE} --plots .").status for _ in range(2)] == [0, 0]
    assert run(f"detect test0.wav {MODEL} --plot scores.png --overwrite").status == 0
    assert_kept(run, f"{EVALUATE} --plots .", "scores.png")


@pytest.mark.parametrize("command", ["detect cals", "detect a b", "verify voice0.wav b", "embed a"])
def test_a_run_that_read_nothing_leaves_its_output_alone(run, command):
    name = {"d": "d.csv", "v": "v.csv", "e": "e.npz"}[command[0]]
    assert run(f"{WRITES[name]} {name}").status == 0
    before = set(Path().iterdir())
    assert_kept(run, f"{command} {MODEL} -o {name}", name, status=1)
    assert set(Path().iterdir()) == before


def test_a_second_job_on_one_output_is_refused(run):
    with Job("calibrated").journal(Path("out.csv")).held():
        second = run(f"{DETECT} -o out.csv")
        assert run(f"{DETECT} -o other.csv").status == 0
    assert second.status == 2 and "another job" in second.err
    assert run(f"{DETECT} -o out.csv").status == 0 and not list(Path().glob("*earwitness*"))


def test_prepare_follows_its_corpus_but_keeps_edits(run):
    command, lists = "prepare folders wild -o lists", Path("lists")
    for split in "dev", "train":
        Path(f"wild/{split}/real").mkdir(parents=True)
        shutil.copy("test0.wav", f"wild/{split}/real")
        assert run(command).status == 0
    (lists / ".earwitness-prepared").unlink()  # as in a folder of release 0.2.0
    assert run(command).status == 0
    shutil.copy("test1.wav", "wild/dev/real")
    assert run(command).status == 0 and "test1" in (lists / "wild-dev.csv").read_text()

    edited = lists / "wild-train.csv"
    edited.write_text(edited.read_text().replace("bonafide", "spoof"))
    shutil.copy("test2.wav", "wild/dev/real")
    assert_kept(run, command, edited)
    assert "test2" not in (lists / "wild-dev.csv").read_text() and not list(lists.glob(".partial*"))
    assert run(f"{command} --overwrite").status == 0 and "bonafide" in edited.read_text()


def test_a_suffix_gets_its_format_or_a_refusal(run):
    shutil.copy("test0.wav", "=a,b.wav")
    expected = json.loads(run(f"detect =a,b.wav {MODEL}").out)
    for name in "r.tsv", "r.parquet", "r.csv":
        assert run(f"detect =a,b.wav {MODEL} -o {name}").status == 0
        table = read_table(name, ["path"])
        assert (*table.text("path"), *table.numbers("score")) == ("=a,b.wav", expected["score"])
    with Path("r.tsv").open() as file:
        assert next(csv.DictReader(file, delimiter="\t"))["path"] == "'=a,b.wav"
    for command in "d.csv r.xlsx", "d.csv r.csv.gz", "e.md r2.csv", "e.npz r.npy", "f.csv r.jsonl":
        known, name = command.split()
        done = run(f"{WRITES[known]} {name}")
        assert done.status == 2 and "writes no" in done.err and not Path(name).exists()
