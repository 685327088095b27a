import csv

import numpy as np
import pytest

from earwitness.studies import transfer
from earwitness.studies.spec import load_spec
from earwitness.studies.study import plan_study, run_study


@pytest.fixture
def small(voices, tiny_encoder):
    return {
        "train": voices,
        "languages": ["es", "ca"],
        "draws": 1,
        "seed": 1,
        "design": {"speakers": 2, "clips": 2, "test_speakers": 2, "test_clips": 3},
        "encoder.name": str(tiny_encoder()),
        "encoder.depth": 1,
        "encoder.precision": "float32",
    }


def test_each_training_is_done_once_and_kept(small, tmp_path, trained):
    steps = {"embedding.trim_db": 20, "embedding.speeds": [1, 0.98]}
    spec = load_spec("iberian", small | steps)
    outcome = run_study(spec, tmp_path)
    assert not outcome.failures and len(trained) == 5
    assert {row["train"] for row in outcome.rows} == {
        *("es x 2", "es x 4", "ca x 2", "ca x 4", "ca x 2 + es x 2")
    }
    page = outcome.report.read_text()
    for title in "Standard against same-speaker", "enrolment and test language", "Embedding shift,":
        assert title in page
    assert len(list((tmp_path / "figures").iterdir())) == 4
    assert {state for _, state in plan_study(spec, tmp_path).cells} == {"kept"}
    assert {state for _, state in plan_study(load_spec("iberian", small), tmp_path).cells} == {
        "new"
    }

    row = next(row for row in outcome.rows if row["test"] == "es/ca bilinguals across")
    with (tmp_path / "trials.csv").open() as file:
        target = np.array(
            [t["label"] == "target" for t in csv.DictReader(file) if t["test"] == row["test"]]
        )
    scores = np.load(tmp_path / row["scores"])[row["test"]]
    assert row["auc"] == pytest.approx((scores[target, None] > scores[~target]).mean())


def test_a_planted_structure_reaches_the_matrix(small, tmp_path, monkeypatch, trained):
    """Catalan data help Spanish half as much as Spanish data do; Spanish data harm Catalan."""
    worth = {("es", "es"): 1, ("es", "ca"): 0.5, ("ca", "es"): -0.25, ("ca", "ca"): 1}
    learnt, embed = [], transfer.embed

    def noting(run, *rest):
        learnt[:] = [clip.language for clip in run.manifests[0]]
        return embed(run, *rest)

    def planted(trials, scores):
        auc = 0.6 + 0.02 * sum(worth[trials.clips[0].language, donor] for donor in learnt)
        return {"eer": 0, "min_dcf": 0, "auc": auc, "trials": 0, "unscored": 0}

    monkeypatch.setattr(transfer, "embed", noting)
    monkeypatch.setattr(transfer, "_measures", planted)
    frozen = {"encoder.tuned_layers": 0, "seeds": [1], "draws": 2}
    assert not run_study(load_spec("iberian", small | frozen), tmp_path).failures
    with (tmp_path / "matrix.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {(r["target"], r["donor"]): float(r["transfer"]) for r in rows} == pytest.approx(worth)
    assert {row["doubtful"] for row in rows} == {"False"}


def test_too_few_data_are_an_error_before_any_work(cli, voices, tmp_path):
    run = cli("study", "iberian", "-o", tmp_path / "out", "--train", voices)
    assert run.status == 1 and "es has 0 test speakers" in run.err
    assert not (tmp_path / "out").exists()


def test_trimming_keeps_what_lies_between_the_loud_frames():
    waveform = np.repeat([0.05, 1, 0, 0.2, 0.05], 1024).astype(np.float32)
    assert transfer.trimmed(waveform, 20).tolist() == waveform[1024:4096].tolist()
