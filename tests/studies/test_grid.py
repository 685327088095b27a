import csv
import json
import shutil

import pytest

import earwitness
from earwitness.evaluation.metrics import eer, min_dcf
from earwitness.studies.grid_report import ranking
from earwitness.studies.spec import load_spec
from earwitness.studies.study import plan_study, run_study

FAST_HEADS = ("--set", "epochs=1", "--set", "head.cqcc=none", "--set", "head.fusion_width=12")


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_layers_encodes_once_and_scores_as_detect_does(
    cli, lists, quick, tmp_path, encoded, trained
):
    out, settings = tmp_path / "out", ("--set", "seed=1", "--set", "optimiser.rate=0.1")
    run = cli("study", "layers", "-o", out, *lists.options, lists.train, *quick, *settings)
    assert run.status == 0, run.err
    assert sum(encoded) == 32
    rows = table(out / "results.csv")
    assert [(row["encoder.depth"], row["test"]) for row in rows] == [
        (depth, test) for depth in "1234" for test in ("test", "train")
    ]
    best = min(rows, key=lambda row: float(row["dev_eer"]))
    assert run.out.splitlines()[3].split()[0] == best["encoder.depth"]

    row = rows[4]
    scores = table(out / row["scores"])
    kinds = [[float(s["score"]) for s in scores if s["label"] == k] for k in ("bonafide", "spoof")]
    assert (float(row["eer"]), float(row["min_dcf"])) == (eer(*kinds), min_dcf(*kinds))
    assert float(rows[5]["eer"]) <= 0.25
    model = earwitness.load((out / row["scores"]).parent / "model")
    detected = [record.score for record in model.detect_many([lists.test])]
    assert detected == pytest.approx([float(s["score"]) for s in scores], abs=0.05)
    evaluated = cli("evaluate", out / row["scores"], "--key", lists.test, "--format", "json")
    assert json.loads(evaluated.out)["eer"] == float(row["eer"])


def test_only_what_is_new_is_done(cli, lists, quick, tmp_path, encoded, trained):
    shutil.copytree(lists.train.parent, data := tmp_path / "data")
    options = [str(word).replace(str(lists.train.parent), str(data)) for word in lists.options]

    def work(*more):
        encoded.clear(), trained.clear()
        settings = "--set", "encoder.depth=2", "--set", "seed=1", *more
        run = cli("study", "layers", "-o", tmp_path / "out", *options, *quick, *settings)
        assert run.status == 0, run.err
        return len(trained), sum(encoded), run.out

    *done, shown = work("--dry-run")
    assert done == [0, 0] and "1 new" in shown and "Disk" in shown and "Estimated time" in shown
    assert not (tmp_path / "out").exists()
    assert work()[:2] == (1, 24)
    assert work()[:2] == (0, 0)
    assert "1 kept, 1 new" in work("--set", "seeds=[1,2]", "--dry-run")[2]
    assert work("--set", "seeds=[1,2,3]")[:2] == (2, 8)  # one pass over the test set, for both
    assert work("--test", lists.other)[:2] == (0, 8)
    assert work("--set", "epochs=2")[:2] == (1, 8)
    shutil.copy(data / "other0.wav", data / "train0.wav")
    assert work()[:2] == (1, 1 + 8)
    kept = {path.name.partition(".")[0] for path in tmp_path.glob("cache/features/??/*")}
    assert len(kept) == 8 + 8 + 1  # none is a test clip


def test_a_failed_cell_stops_no_other(cli, lists, quick, tmp_path, trained):
    axes = "encoder.depth=[1,9]", "grid.optimiser.rate=[1e38,1e-3]", "seed=1"
    settings = [word for axis in axes for word in ("--set", axis)]
    run = cli("study", "layers", "-o", tmp_path, *lists.options, *quick, *settings)
    rows = table(tmp_path / "results.csv")
    assert run.status == 1 and "Traceback" not in run.err
    assert [bool(row["eer"]) for row in rows] == [False, True, False, False]
    assert rows[0]["error"] and not rows[1]["error"] and "has 4 layers" in rows[2]["error"]
    assert "3 cells failed" in (tmp_path / "report.html").read_text()


def stand_ins(tiny_encoder, kinds):
    return [w for n, k in kinds.items() for w in ("--set", f"checkpoints.{n}={tiny_encoder(k)}")]


def test_coverage_on_stand_ins(cli, lists, quick, tiny_encoder, tmp_path, encoded, trained):
    kinds = {
        "wav2vec2-lv60": "wav2vec2",
        "xlsr-53": "wav2vec2-base",
        "xls-r-300m": "hubert",
        "mms-300m": "hubert-base",
        "xeus": "wavlm",
    }
    settings = *quick[2:], *stand_ins(tiny_encoder, kinds), *FAST_HEADS, "--set", "seed=42"
    run = cli("study", "coverage", "-o", tmp_path, *lists.options, lists.other, *settings)
    assert run.status == 0, run.err
    assert sum(encoded) == 5 * 32
    assert [recipe.head.kind for recipe in trained] == ["mhfa", "aasist"] * 5
    rows = table(tmp_path / "results.csv")
    first_stage = (tmp_path / rows[0]["scores"]).parent / "model"
    assert trained[1].warm_start.model == str(first_stage)
    assert [(r["paper_eer"], r["paper_min_dcf"]) for r in rows[8:12]] == [
        *[("0.0141", ""), ("0.2118", "0.56"), ("0.0175", ""), ("0.1708", "0.49")]
    ]
    page = (tmp_path / "report.html").read_text()
    for text in (
        "hours (436,000 against 60,000)",
        "xeus (a reference) and wav2vec2-lv60",
        "test draws on VCTK, which is in the pretraining data of xeus.",
        "other draws on MLS, which is in the pretraining data of xlsr-53, xls-r-300m, mms-300m",
        "Stand-ins of another size: wav2vec2-lv60, xlsr-53",
        "departs from it in checkpoints, epochs",
        "Rankings of encoder.name by minDCF",
        "EER against language coverage",
    ):
        assert text in page
    assert "http" not in page.replace("base64", "\0").split("\0")[0] and "<script" not in page
    assert r"\toprule" in (tmp_path / "tables.tex").read_text()
    assert "[21.18]" in (tmp_path / "tables.md").read_text()


def test_objective_on_stand_ins(cli, lists, quick, tiny_encoder, tmp_path, trained, encoded):
    kinds = {"wav2vec2-lv60": "wav2vec2", "hubert-large": "hubert", "wavlm-large": "wavlm"}
    settings = *quick[2:], *stand_ins(tiny_encoder, kinds), *FAST_HEADS, "--set", "seed=42"
    # The cache has room for one encoder's features at a time.
    only_aasist = "--set", "recipe=frozen-aasist", "--set", "cache.gigabytes=1.5e-4"
    run = cli("study", "objective", "-o", tmp_path, *lists.options, *settings, *only_aasist)
    assert run.status == 0, run.err
    assert [recipe.head.kind for recipe in trained] == ["mhfa", "aasist"] * 3
    assert sum(encoded) == 3 * 24
    assert len(table(tmp_path / "results.csv")) == 3
    page = (tmp_path / "report.html").read_text()
    assert "Confounded: wavlm-large" in page and "Confounded: hubert-large" not in page


def test_a_spec_file_with_a_tuned_encoder_and_no_development_list(
    lists, tiny_encoder, tmp_path, trained
):
    shutil.copytree(lists.train.parent, tmp_path / "data")
    (tmp_path / "spec.toml").write_text(
        f"""title = "<b>$x$</b>"
        train = "data/train.csv"
        test = ["data/train.csv"]
        holdout = 2
        replicates = 20
        [grid]
        encoder.tuned_layers = [0, 1]
        [set]
        epochs = 1
        encoder = {{ name = "{tiny_encoder()}", depth = 1, precision = "float32" }}
        windows = {{ mode = "start", samples = 19200 }}
        head.kind = "pooled"
        """
    )
    outcome = run_study(load_spec(tmp_path / "spec.toml"), tmp_path / "out")
    assert not outcome.failures
    frozen, tuned = outcome.rows
    assert tuned["feature_rms"] == pytest.approx(frozen["feature_rms"], rel=0.1)
    scores = tmp_path / "out" / tuned["scores"]
    detected = earwitness.load(scores.parent / "model").detect_many([lists.train])
    assert [r.score for r in detected] == pytest.approx(
        [float(row["score"]) for row in table(scores)], abs=1e-3
    )
    page = outcome.report.read_text()
    assert "<b>" not in page and "train shares 8 clips with the training" in page


@pytest.mark.parametrize(
    "keys",
    [
        {"head.kind": "framewise", "epochs": 1, "data.folds": 2, "select": None},
        {"head.shrinkage": 0.5, "epochs": 1, "holdout": 2},
    ],
)
def test_folds_and_solved_heads_have_a_development_rate(
    keys, lists, tiny_encoder, tmp_path, trained
):
    small = {"encoder.name": str(tiny_encoder()), "encoder.depth": 1, "windows.samples": 19200}
    spec = load_spec("layers", small | keys | {"seed": 1, "train": lists.train, "test": lists.test})
    assert plan_study(spec, tmp_path).estimate.feature_bytes > 0
    (row,) = run_study(spec, tmp_path).rows
    assert row["error"] is None and 0 <= row["dev_eer"] <= 1
    scores = tmp_path / row["scores"]
    detected = earwitness.load(scores.parent / "model").detect_many([lists.test])
    assert [r.score for r in detected] == pytest.approx(
        [float(one["score"]) for one in table(scores)], abs=0.05
    )


def test_a_grid_of_speaker_heads(voices, tiny_encoder, tmp_path, trained):
    settings = {"task": "speaker", "head.outputs": 8, "encoder.name": str(tiny_encoder())}
    settings |= {"encoder.depth": 1, "seed": 1, "epochs": 1, "windows.samples": 19200}
    spec = load_spec("layers", settings | {"train": voices, "test": voices})
    (row,) = run_study(spec, tmp_path).rows
    scores = table(tmp_path / row["scores"])
    same = [s["known"].split("-")[0] == s["questioned"].split("-")[0] for s in scores]
    assert same == [s["label"] == "target" for s in scores] and row["eer"] < 0.5


def test_speaker_heads_are_tested_on_a_given_trial_list(voices, tiny_encoder, tmp_path, trained):
    pairs = [(n % 2, f"es{n}-es-0.wav", f"es{n if n % 2 else n + 1}-es-1.wav") for n in range(4)]
    (listed := tmp_path / "veri.txt").write_text("".join(f"{a} {b} {c}\n" for a, b, c in pairs))
    settings = {"task": "speaker", "head.outputs": 8, "encoder.name": str(tiny_encoder())}
    settings |= {"encoder.depth": 1, "seed": 1, "epochs": 1, "windows.samples": 19200}
    settings |= {"train": voices, "test": listed, "root": voices.parent}
    settings["published"] = {"theirs": {"VoxCeleb1-O": 0.43}}
    outcome = run_study(load_spec("layers", settings), tmp_path / "out")
    scores = table(tmp_path / "out" / outcome.rows[0]["scores"])
    assert [(s["label"] == "target", s["known"], s["questioned"]) for s in scores] == pairs
    assert "0.43" in outcome.report.read_text()


def test_features_that_do_not_fit_the_cache_are_refused(cli, lists, quick, tmp_path, encoded):
    settings = "--set", "cache.gigabytes=1e-6", "--set", "seed=1"
    run = cli("study", "layers", "-o", tmp_path, *lists.options, *quick, *settings)
    assert run.status == 1 and "cache.gigabytes" in run.err and not encoded


def test_other_files_are_not_overwritten(cli, lists, quick, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    run = cli("study", "layers", "-o", tmp_path, *lists.options, *quick)
    assert run.status == 2 and (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("winners", "verdict"),
    [
        ({"mhfa": "a", "aasist": "a"}, "holds: a"),
        ({"mhfa": "a", "aasist": "b"}, "reverses"),
        ({"mhfa": None, "aasist": "b"}, "b, only with aasist"),
        ({"mhfa": "a"}, "a, only with mhfa"),
        ({"mhfa": None, "aasist": None}, "no clear difference"),
    ],
)
def test_rankings(winners, verdict):
    assert ranking(winners, 2) == verdict
