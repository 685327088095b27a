"""What the first release stored opens whole. If a test fails, mend the code, not the files."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from released.record import FORMAT_1, workshop

import earwitness
from earwitness.errors import DataError
from earwitness.inference.embeddings import read_embeddings
from earwitness.models.folder import read_model
from earwitness.studies.spec import load_spec
from earwitness.studies.study import plan_study, run_study

EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path / "cache"))
    with workshop(tmp_path):
        shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
        yield


def holds(now, then):
    """Whether every value of `then` is in `now`, which may have more keys."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return all(holds(*pair) for pair in zip(now, then, strict=True))
    return now == then


@pytest.mark.parametrize("name", ["calibrated", "fused"])
def test_a_model_keeps_its_settings_version_and_scores(name):
    stored = json.loads(Path(name, "config.json").read_text())
    assert holds(read_model(name).config.model_dump(mode="json"), stored)
    records = list(earwitness.load(name).detect_many(["test.csv"]))
    assert {one.model for one in records} == {EXPECTED[name]["version"]}
    assert [one.score for one in records] == pytest.approx(EXPECTED[name]["scores"], abs=0.05)
    assert [one.verdict for one in records] == ["bonafide", "spoof"] * 4


@pytest.mark.parametrize("name", ["embeddings.safetensors", "embeddings.npz"])
def test_embeddings_still_fit_their_model(name):
    model = earwitness.load("calibrated")
    for path, saved in zip(["voice0.wav", "voice1.wav"], read_embeddings(name), strict=True):
        fresh = model.embed(path)
        assert vars(saved) | {"vector": None} == vars(fresh) | {"vector": None}
        np.testing.assert_allclose(saved.vector, fresh.vector, atol=1e-3)
    trial = model.verify(name, "voice2.wav")
    assert trial.speaker_score == pytest.approx(EXPECTED["speaker_score"], abs=1e-3)


def table(path):
    def value(cell):
        try:
            return round(float(cell), 9)
        except ValueError:
            return cell

    with path.open() as file:
        return [{key: value(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


@pytest.mark.parametrize("name", ["grid", "transfer"])
def test_a_study_keeps_every_cell_and_reports_the_same(name):
    """A cell is named by a digest of its recipe; a new key at its default must not enter it."""
    spec = load_spec(f"{name}.toml")
    assert {state for _, state in plan_study(spec, name).cells} == {"kept"}
    assert not run_study(spec, name).failures
    for path in (FORMAT_1 / name).glob("*.csv"):
        assert holds(table(Path(name, path.name)), table(path))


def test_new_results_state_their_format():
    run_study(load_spec("grid.toml"), "new")
    (summary,) = Path("new").glob("cells/*/summary.json")
    assert json.loads(summary.read_text())["format"] == 1


@pytest.mark.parametrize("name", ["grid", "transfer"])
@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 2}', "newer earwitness"), ("{}", "delete"), ("[1", "delete")]
)
def test_a_newer_or_damaged_result_is_named_and_the_report_left_alone(name, text, cause):
    (path := min(Path(name).glob("cells/*/*.json"))).write_text(text)
    with pytest.raises(DataError, match=f"{path}.*{cause}"):
        run_study(load_spec(f"{name}.toml"), name)
    assert Path(name, "results.csv").read_bytes() == (FORMAT_1 / name / "results.csv").read_bytes()
