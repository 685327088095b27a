import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.errors import ModelError
from earwitness.models.config import Member, ModelConfig
from earwitness.models.detector_scores import member_score
from earwitness.models.folder import SHIPPED, StoredModel, read_model, write_model
from earwitness.models.readings import Readings, unit
from earwitness.models.speaker_scores import compare


def test_the_shipped_model_is_small_and_survives_a_round_trip(tmp_path):
    assert sum(path.stat().st_size for path in (SHIPPED / "default").iterdir()) < 9e6
    write_model(tmp_path / "copy", read_model())
    assert read_model(tmp_path / "copy").version == read_model().version


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", lambda data: data[:99], "config.json"),
        ("config.json", lambda data: json.dumps({"format": 2}).encode(), "newer earwitness"),
        ("config.json", lambda data: data.replace(b'"members"', b'"member"'), "nearest.*members"),
        ("model.safetensors", lambda data: data[:-9], "model.safetensors"),
    ],
)
def test_a_damaged_folder_names_its_fault(tmp_path, name, damage, message):
    folder = shutil.copytree(SHIPPED / "default", tmp_path / "model")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(ModelError, match=message):
        read_model(folder)


def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, monkeypatch):
    model, write = read_model(), Path.write_bytes
    write_model(tmp_path, model)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def filling(path, data):
        write(path, data[:100])
        if path.suffix == ".safetensors":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(OSError, match=r"model\.safetensors"):
        write_model(tmp_path, model, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_format_1_speaker_head_keeps_its_name_so_that_saved_embeddings_stay_valid():
    network = {
        "encoder": {"name": "a/b", "revision": "0" * 40, "depth": 4},
        "windows": {"mode": "speech", "samples": 64000},
        "head": {"kind": "pooled", "layers": [3, 4], "outputs": 8},
    }
    config = ModelConfig.parse({"format": 1, "name": "old", "speaker": {"network": network}}, "")
    tensors = {"speaker.heads.0.w": np.arange(4, dtype=np.float16)}
    assert StoredModel(config, tensors).speaker_head == "30f7bd675a"


def file_score(scores):
    plain = Member(
        network={"encoder": {}, "windows": {}, "head": {"kind": "units"}}, splice_prior=0.2
    )
    return member_score(plain, Readings(np.array(scores, float), np.ones((len(scores), 3))))


@given(st.lists(st.floats(-900, 900), min_size=1, max_size=30))
def test_a_files_score_lies_between_its_lowest_window_and_their_mean(scores):
    assert min(scores) - 1e-6 <= file_score(scores) <= np.mean(scores) + 1e-6
    assert file_score(scores * 5) == pytest.approx(file_score(scores), abs=1e-6)


def test_length_gives_real_speech_no_more_chances_to_be_accused():
    windows = np.random.default_rng(0).normal(4.5, 3, (1000, 150))  # true likelihood ratios
    assert np.mean([file_score(row) < -3 for row in windows]) <= np.mean(windows < -3)
    assert file_score([5] * 14 + [-12]) < -7


def test_cohort_normalisation_follows_its_formula():
    rng = np.random.default_rng(0)
    vectors, cohort = unit(rng.normal(size=(3, 8))), unit(rng.normal(size=(50, 8)))
    nearest = [sorted(cohort @ vectors[n])[-10:] for n in (0, 2)]
    expected = np.mean([(vectors[0] @ vectors[2] - np.mean(n)) / np.std(n) for n in nearest])
    assert compare(vectors, np.array([[0, 2]]), cohort, 10) == pytest.approx([expected], abs=1e-4)
