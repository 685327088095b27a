"""`calibrate` and `fuse --save`: both write a model that must reproduce what was fitted."""

import json

import numpy as np
import pytest

from earwitness.evaluation.calibration import Calibration
from earwitness.evaluation.scores import read_scores
from earwitness.models.config import ModelConfig
from earwitness.models.folder import StoredModel, read_model, write_model
from earwitness.tables import write_csv

POSITIVE = np.arange(4000) < 2000
# Each network's output for each trial. Its exact log likelihood ratio is twice the output.
OUTPUTS = np.random.default_rng(0).normal(size=(3, 4000)) + np.where(POSITIVE, 1, -1)
NETWORK = {"encoder": {}, "windows": {}, "head": {"kind": "pooled"}}


def make_model(folder, networks, scale, offset, speaker=False):
    """A member's one tensor says which row of `OUTPUTS` it gives."""
    calibration = {"scale": scale, "offset": offset}
    members = [{"network": NETWORK, "weight": 0.5} for _ in networks]
    config = {"name": folder.name, "detector": {"members": members, "calibration": calibration}}
    tensors = {f"detector.{n}.row": np.array([row]) for n, row in enumerate(networks)}
    if speaker:
        config["speaker"] = {"network": NETWORK, "calibration": calibration}
        tensors["speaker.row"] = np.array([9])
    write_model(folder, StoredModel(ModelConfig.parse(config, "test"), tensors))
    version = read_model(folder).version
    rows = [(i, "uncertain", version, score) for i, score in enumerate(detect(folder))]
    write_csv(folder.with_suffix(".csv"), ["id", "verdict", "model", "score"], rows)


def detect(folder):
    model = read_model(folder)
    members = enumerate(model.config.detector.members)
    total = sum(m.weight * OUTPUTS[model.tensors[f"detector.{n}.row"][0]] for n, m in members)
    return model.config.detector.calibration.apply(total)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_model(tmp_path / "a", [0], 9, 4)
    make_model(tmp_path / "b", [1, 2], 0.1, -3, speaker=True)
    write_csv(tmp_path / "key", ["id", "label"], enumerate(np.where(POSITIVE, "real", "fake")))
    return tmp_path


def test_a_few_easy_clips_loosen_no_threshold_unless_that_is_asked_for(cli, files):
    default = read_model()
    earlier, rng = default.config.detector.calibration, np.random.default_rng(0)
    scores = np.append(rng.normal(5, 0.5, 20), rng.normal(-6, 0.5, 20))
    rows = [(n, default.version, s, "real" if s > 0 else "fake") for n, s in enumerate(scores)]
    write_csv(files / "few.csv", ["id", "model", "score", "label"], rows)

    def verdicts(folder, *options):
        assert cli("calibrate", "few.csv", "--key", "few.csv", "-o", folder, *options).status == 0
        new = read_model(folder).config.detector.calibration
        return [new.decide(new.apply((s - earlier.offset) / earlier.scale)) for s in (-6, -2, 1, 5)]

    assert verdicts("kept") == ["reject", "uncertain", "uncertain", "accept"]
    assert (
        verdicts("rates", "--false-reject", 0.003, "--false-accept", 0.02)[1:3] == ["uncertain"] * 2
    )
    assert verdicts("asked", "--extrapolate")[1] == "reject"


def test_the_new_detector_gives_likelihood_ratios_and_the_rates_asked_for(cli):
    options = ["--key", "key", "--model", "a", "-o", "new", "--false-reject", 0.01]
    report = json.loads(cli("calibrate", "a.csv", *options, "--format", "json").out)
    scores, new = detect("new"), read_model("new")
    assert scores == pytest.approx(2 * OUTPUTS[0], abs=0.5)
    verdicts = np.array([new.config.detector.calibration.decide(score) for score in scores])
    assert (verdicts[POSITIVE] == "reject").mean() == pytest.approx(0.01, abs=0.0011)
    assert (verdicts[~POSITIVE] == "accept").mean() == pytest.approx(0.02, abs=0.0011)
    assert report["model"] == new.version
    assert report["cllr_after"] < report["cllr_before"]
    assert cli("calibrate", "a.csv", *options).status == 2
    assert "uncertain %" in cli("calibrate", "a.csv", *options, "--overwrite").out


def test_the_speaker_head_is_fitted_without_spoofs_or_unscored_trials(cli, files):
    old = read_model("b")
    scores = [*old.config.speaker.calibration.apply(OUTPUTS[0]), 1000, None]
    labels = [*np.where(POSITIVE, "target", "nontarget"), "spoof", "target"]
    write_csv(
        files / "trials", ["known", "questioned", "label"], (("k", *t) for t in enumerate(labels))
    )
    rows = [
        ("k", i, s, 0, "uncertain" if s else "no_speech", old.version) for i, s in enumerate(scores)
    ]
    write_csv(
        files / "v", ["known", "questioned", "speaker_score", "score", "verdict", "model"], rows
    )
    run = cli("calibrate", "v", "--key", "trials", "--model", "b", "-o", "new")
    assert "(1 target, 0 nontarget, 0 spoof) are left out" in run.err
    new = read_model("new").config
    assert new.speaker.calibration.scale == pytest.approx(2, abs=0.15)
    assert new.speaker.calibration.offset == pytest.approx(0, abs=0.15)
    assert new.detector == old.config.detector


def test_unfit_scores_write_nothing(cli, files):
    def refusal(scores, key="key"):
        run = cli("calibrate", scores, "--key", key, "--model", "a", "-o", "new")
        assert run.status and not (files / "new").exists()
        return run.err

    assert "made by b@" in refusal("b.csv")
    write_csv(files / "bare", ["id", "score"], enumerate(OUTPUTS[0]))
    assert "no column 'model'" in refusal("bare")
    write_csv(files / "swapped", ["id", "label"], enumerate(np.where(POSITIVE, "fake", "real")))
    assert "labels swapped" in refusal("a.csv", "swapped")


def test_few_trials_get_a_warning(cli, files):
    (files / "few").write_text("id,label\n0,real\n1,real\n3998,fake\n3999,fake\n")
    run = cli("calibrate", "a.csv", "--key", "few", "--model", "a", "-o", "new")
    assert "too few to show a false-reject rate" in run.err


FUSE = ["fuse", "a.csv", "b.csv", "--dev", "a.csv,b.csv", "-o", "fused.csv", "--save", "both"]


@pytest.mark.parametrize(
    ("options", "members"), [([], 3), (["--method", "logistic"], 3), (["--weights", "0,1"], 2)]
)
def test_a_saved_fusion_scores_as_the_fused_file_does(cli, options, members):
    assert cli(*FUSE, "--key", "key", "--model", "a", "--model", "b", *options).status == 0
    scores, both = detect("both"), read_model("both")
    assert scores == pytest.approx(read_scores("fused.csv").values("score"), abs=1e-9)
    assert len(both.config.detector.members) == members
    assert both.tensors["speaker.row"] == 9
    calibration = both.config.detector.calibration
    assert calibration != Calibration()
    assert (scores[POSITIVE] < calibration.reject_below).mean() <= 0.0035


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "a", "--model", "b"], "--key"),
        (["--key", "key", "--model", "a"], "one --model for each"),
        (["--key", "key", "--model", "b", "--model", "a"], "made by a@"),
        (["--key", "key", "--model", "a", "--model", "b", "--statistics", "eval"], "statistics"),
    ],
)
def test_a_fusion_that_would_mislead_is_not_saved(cli, files, options, cause):
    run = cli(*FUSE, *options)
    assert (run.status, cause in run.err, (files / "both").exists()) == (2, True, False)
