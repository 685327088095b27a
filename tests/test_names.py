"""File names, and other text of users, stay text wherever they are shown."""

import csv
import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from released.record import FORMAT_1, workshop

from earwitness.corpora.manifest import read_manifest
from earwitness.studies import figures
from earwitness.studies.page import Picture, write_report
from earwitness.tables.rendering import Grid, render

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs names of any bytes")
ODD = '=1+1,"<b>$\\x$\x1b[2J\n\N{RIGHT-TO-LEFT OVERRIDE}'
SHOWN = r'=1+1,"<b>$\x$\x1b[2J\n\u202e'
LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.fixture(autouse=True)
def scratch(tmp_path):
    with workshop(tmp_path):
        yield


def is_plain(text):
    return text.replace("\n", "").isprintable()


@given(
    st.text(st.characters(exclude_categories=())), st.sampled_from(["table", "markdown", "latex"])
)
def test_no_text_adds_a_line_or_a_control_character_to_a_table(text, form):
    shown, plain = (render([Grid(t, [t, "n"], [[t, "1"]], [t])], form) for t in (text, "x"))
    assert is_plain(shown) and shown.count("\n") == plain.count("\n")


def test_in_a_plot_and_an_error(cli):
    shutil.copy("test0.wav", name := f"{ODD}{LATIN_1}.wav")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run = cli("detect", name, f"no{name}", "--model", FORMAT_1 / "fused", "--plot", "a.svg")
    assert run.err.startswith(rf"error: no{SHOWN}caf\udce9.wav: ") and run.err.count("\n") == 1
    assert rf"{SHOWN}caf\udce9.wav: bonafide" in "".join(
        ElementTree.parse("a.svg").getroot().itertext()
    )


@pytest.mark.parametrize("report", ["a.txt", "a.md", "a.tex", "a.json"])
def test_in_an_evaluation(cli, report):
    with Path(name := f"{ODD}{LATIN_1}.csv").open("w", newline="") as file:
        rows = [[n, "spoof" if n % 2 else "real", -9 * (n % 2), ODD] for n in range(4)]
        csv.writer(file).writerows([["id", "label", "score", "codec"], *rows])
    assert cli("evaluate", name, "--by", "codec", "-o", report).status == 0
    assert is_plain(text := Path(report).read_text()) and "2J" in text
    assert report != "a.json" or json.loads(text)["eer"] == 0


def test_in_a_study_report():
    name = ODD + LATIN_1
    figure = figures.lines({name: {name: {1: [2]}}}, (name, "EER"))
    parts = [name, Grid(name, [name], [[name]], [name]), Picture(name, figure, name)]
    write_report(Path("out"), name, {name: parts})
    assert "<b>" not in (page := Path("out/report.html").read_text()) and r"caf\udce9" in page


def test_in_a_prepared_list(cli):
    for folder in "real", "fake/=cmd":
        Path("wild", folder).mkdir(parents=True)
        Path("wild", folder, f"{ODD}.wav").touch()
    Path("wild/real", f"{LATIN_1}.txt").touch()
    assert cli("prepare", "folders", "wild", "-o", ".").status == 0
    assert [clip.path.is_file() for clip in read_manifest("wild-all.csv")] == [True, True]
    assert ",'=cmd," in Path("wild-all.csv").read_text()
    Path("wild/real", f"{LATIN_1}.wav").touch()
    run = cli("prepare", "folders", "wild", "-o", ".")
    assert run.status == 1 and r"caf\udce9.wav: this name is not UTF-8" in run.err
