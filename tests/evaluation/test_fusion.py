import json
import zipfile

import numpy as np
import pytest

from earwitness.errors import DataError
from earwitness.evaluation import linear_fusion
from earwitness.evaluation.report import evaluate
from earwitness.evaluation.scores import read_scores
from earwitness.tables import write_csv

POSITIVE = np.arange(600) < 200
DEV, TEST = np.random.default_rng(0).normal(size=(2, 600, 2)) + 2 * POSITIVE[:, None]
DEV, TEST = DEV * [1, 50], TEST * [1, 50] + 1
DEV_FILES = ["--dev", "dev0,dev1"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "key", ["id", "label"], enumerate(np.where(POSITIVE, "real", "fake")))
    for name, scores in (("dev", DEV), ("test", TEST)):
        for system, column in enumerate(scores.T):
            rows = [(i, f"m{system}", "uncertain", score) for i, score in enumerate(column)]
            header = ["id", "model", "verdict", "score"]
            write_csv(tmp_path / f"{name}{system}", header, rows[:: -1 if system else 1])
    return tmp_path


@pytest.fixture
def fused(cli, files):
    def fused(*options):
        run = cli("fuse", "test0", "test1", *options)
        assert run.status == 0, run.err
        (files / "out").write_text(run.out)
        return read_scores("out").values("score")

    return fused


def test_statistics_come_from_development_scores(fused):
    z = (TEST - DEV.mean(axis=0)) / DEV.std(axis=0)
    assert fused(*DEV_FILES, "--weights", "1,1.5") == pytest.approx(z @ [1, 1.5] / 2.5)


def test_the_published_variant(fused):
    z = (TEST - TEST.mean(axis=0)) / TEST.std(axis=0)
    assert fused("--statistics", "eval") == pytest.approx(z.mean(axis=1))


@pytest.mark.parametrize("options", [[], ["--search"], ["--method", "logistic"]])
def test_a_key_gives_likelihood_ratios(fused, options):
    exact = (2 * (DEV / [1, 50]) - 2).sum(axis=1)
    scores = fused(*DEV_FILES, "--key", "key", *options)
    assert np.corrcoef(scores, (TEST / [1, 50]).sum(axis=1))[0, 1] > 0.95
    assert scores.std() == pytest.approx(exact.std(), rel=0.25)
    assert evaluate("out", "key").metrics["eer"] < evaluate("test0", "key").metrics["eer"]


def test_an_unscored_clip_stays_unscored(fused, files):
    lines = (files / "test1").read_text().splitlines()
    (files / "test1").write_text("\n".join([*lines[:-1], "0,m1,no_speech,"]))
    assert np.flatnonzero(np.isnan(fused(*DEV_FILES))).tolist() == [0]
    assert evaluate("out", "key").unscored == {"bonafide": 1, "spoof": 0}


def test_the_report(cli, files):
    run = cli("fuse", *DEV_FILES, "--key", "key", "--format", "json")
    report = json.loads(run.out)
    assert abs(report["correlations"][0][1]) < 0.1
    assert report["dev_eers"][2] < min(report["dev_eers"][:2])
    run = cli("fuse", "test0", "test1", *DEV_FILES, "-o", "out.csv")
    assert f"{np.corrcoef(DEV.T)[0, 1]:.3f}" in run.out
    assert "not a likelihood ratio" in run.out


def test_the_search_drops_a_harmful_system():
    scores = np.c_[DEV[:, 0], -DEV[:, 1]]
    assert linear_fusion.search_weights(scores, POSITIVE)[1] == 0


def test_constant_scores():
    with pytest.raises(DataError, match="system 2"):
        linear_fusion.znorm_fusion(np.array([[0, 1.0], [1, 1]]), [1, 1])


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ([], 2, "--statistics eval"),
        (["--dev", "dev0"], 2, "one --dev file for each"),
        (["--dev", "dev1,dev0"], 1, "different models"),
        ([*DEV_FILES, "--weights", "1"], 2, "as many weights"),
        ([*DEV_FILES, "--weights", "1,x"], 2, "--weights"),
        ([*DEV_FILES, "--weights", "1,-1"], 2, "not negative"),
        ([*DEV_FILES, "--method", "logistic"], 2, "--key"),
        ([*DEV_FILES, "-o", "test1"], 2, "overwritten"),
    ],
)
def test_faults(cli, files, options, status, cause):
    run = cli("fuse", "test0", "test1", *options)
    assert (run.status, cause in run.err) == (status, True)


def test_a_fusion_by_the_evaluation_set_reaches_a_submission(cli, fused, files):
    expected = fused("--statistics", "eval", "--weights", "1,1.5")
    command = (
        "fuse test0 test1 --statistics eval --weights 1,1.5 --submission ara-df-track1 -o a.zip"
    )
    for _ in range(2):
        assert not cli(*command.split()).status
    header, *rows = zipfile.ZipFile("a.zip").read("track1_preds.csv").decode().split()
    assert header == "audio_id,logit" and rows[7].startswith("7,")
    np.testing.assert_allclose([float(row.split(",")[1]) for row in rows], expected)
