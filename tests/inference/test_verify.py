import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from recordings import HUMAN, RATE, SYNTHETIC, speech, write

import earwitness
from earwitness.audio.decoding import Recording
from earwitness.audio.degradations import with_noise
from earwitness.corpora.manifest import read_manifest
from earwitness.errors import ModelError
from earwitness.evaluation.calibration import Calibration
from earwitness.inference import opening
from earwitness.inference.embeddings import read_embeddings, write_embeddings
from earwitness.inference.verification import joint_verdict

SAVED_BY_0_2 = Path(__file__).parents[1] / "released" / "default-0.2.npz"
"""The first 50,000 samples of the human sample."""


def records(run):
    return [json.loads(line) for line in run.out.splitlines()]


@pytest.fixture(scope="module")
def trials(shared, tmp_path_factory):
    """A list of every pair among three clips each of four speakers."""
    (manifest,) = (shared / "samples").glob("*.csv")
    clips = [clip for clip in read_manifest(manifest) if clip.columns["corpus"] == "librispeech"]
    speakers = sorted({clip.speaker for clip in clips})[:4]
    clips = [c for s in speakers for c in [clip for clip in clips if clip.speaker == s][:3]]
    path = tmp_path_factory.mktemp("trials") / "trials.txt"
    lines = (
        f"{a.speaker == b.speaker:d} {a.listed} {b.listed}\n" for a, b in combinations(clips, 2)
    )
    path.write_text("".join(lines))
    return path, manifest.parent


def test_two_halves_of_one_reading_are_the_same_speaker(default):
    record = default.verify((speech()[:50_000], RATE), (speech()[50_000:], RATE))
    assert record.speaker_score > 2 and record.verdict == "same_speaker"
    expected = -np.log((np.exp(-record.speaker_score) + np.exp(-record.bonafide_score)) / 2)
    assert record.score == pytest.approx(expected, abs=1e-5)


def test_a_synthetic_voice_is_spoof_however_well_it_matches(default):
    record = default.verify((speech(SYNTHETIC)[:50_000], RATE), SYNTHETIC)
    assert record.speaker_score > 0 > record.score and record.verdict == "spoof"
    assert record.bonafide_score == default.detect(SYNTHETIC).score
    assert joint_verdict("accept", "uncertain") == "uncertain"


def test_strangers_over_one_hum_are_not_matched(default):
    turns = 2 * np.pi * 50 * np.arange(RATE) / RATE
    hum = sum(np.sin(n * turns) / n for n in range(1, 12))
    one, other = ((with_noise(speech(voice), hum, 10), RATE) for voice in (HUMAN, SYNTHETIC))
    assert default.verify(one, other).speaker_score < 0


def test_a_voice_saved_by_release_0_2_is_judged_by_its_own_head(default, cli, tmp_path):
    late = write(tmp_path / "late.wav", speech()[50_000:])
    record = default.verify(SAVED_BY_0_2, late)
    assert record.model.startswith("speaker-0.2@") and record.speaker_score > 2
    assert record.bonafide_score == pytest.approx(default.detect(late).score, abs=1e-4)
    fresh = earwitness.load("speaker-0.2").verify((speech()[:50_000], RATE), late)
    assert record.speaker_score == pytest.approx(fresh.speaker_score, abs=0.3)

    write_embeddings(new := tmp_path / "new.npz", [default.embed((speech()[:50_000], RATE))])
    lines = [f"{new} {late}", f"{SAVED_BY_0_2} {late}", f"{new} {SYNTHETIC}"]
    (tmp_path / "trials.txt").write_text("\n".join(lines))
    found = records(cli("verify", "--trials", tmp_path / "trials.txt"))
    assert [one["model"] for one in found] == [default.version, record.model, default.version]
    assert found[1]["speaker_score"] == record.speaker_score
    with pytest.raises(ModelError, match="different speaker heads"):
        default.verify([SAVED_BY_0_2, new], late)


@pytest.mark.parametrize(("model", "stated"), [("default", False), ("speaker-0.2", True)])
def test_only_the_rates_of_the_head_that_judged_are_stated(cli, tmp_path, model, stated):
    late, page = write(tmp_path / "late.wav", speech()[50_000:]), tmp_path / "report.html"
    run = cli("verify", SAVED_BY_0_2, late, "--model", model, "--format", "table", "--report", page)
    assert ("of impostors" in run.out) == ("of impostors" in page.read_text()) == stated
    assert ("2.3% of true pairs" if stated else "judged by speaker-0.2@") in run.out


def test_thresholds_of_ones_own_are_not_bypassed_for_an_earlier_voice(default):
    strict = default.speaker.model_copy(update={"calibration": Calibration(accept_above=9)})
    config = default.stored.config.model_copy(update={"speaker": strict})
    with pytest.raises(ModelError, match="embedded by speaker head"):
        earwitness.Model(replace(default.stored, config=config)).verify(SAVED_BY_0_2, HUMAN)


def test_a_trial_list_reads_each_file_once_in_one_pass(cli, trials, tmp_path, monkeypatch):
    opened, passes, read, build = [], [], Recording.tracks, opening.open_pass
    monkeypatch.setattr(Recording, "tracks", lambda r, **k: opened.append(r.source) or read(r, **k))
    monkeypatch.setattr(opening, "open_pass", lambda *a: passes.append(1) or build(*a))
    path, root = trials
    assert cli("verify", "--trials", path, "--root", root, "-o", tmp_path / "s.csv").status == 0
    assert len(opened) == len(set(opened)) == 12 and len(passes) == 1
    report = json.loads(cli("evaluate", tmp_path / "s.csv", "--key", path, "--format", "json").out)
    assert report["eer"] < 0.1 and report["cllr"] < 0.4


@pytest.mark.parametrize("name", ["voice.npz", "voice.safetensors"])
def test_saved_embeddings_score_as_their_recordings_do(cli, tmp_path, name):
    assert cli("embed", HUMAN, SYNTHETIC, "-o", tmp_path / name).status == 0
    (tmp_path / "t.txt").write_text(f"{name} {HUMAN}\n{HUMAN};{SYNTHETIC} {HUMAN}\n")
    found = [
        *records(cli("verify", HUMAN, SYNTHETIC, HUMAN)),
        *records(cli("verify", tmp_path / name, HUMAN)),
        *records(cli("verify", "--trials", tmp_path / "t.txt")),
    ]
    assert [r["speaker_score"] for r in found] == pytest.approx(
        [found[0]["speaker_score"]] * 4, abs=1e-3
    )
    assert [one.path for one in read_embeddings(tmp_path / name)] == [str(HUMAN), str(SYNTHETIC)]


def test_embeddings_of_another_head_are_refused(default, tmp_path):
    foreign = replace(default.embed(HUMAN), head="0123456789")
    write_embeddings(tmp_path / "e.npz", [foreign])
    for known in foreign, tmp_path / "e.npz":
        with pytest.raises(ModelError, match="head 0123456789"):
            default.verify(known, HUMAN)


def test_a_missing_file_spoils_only_its_trials(cli, tmp_path):
    write(tmp_path / "part.wav", speech()[:50_000])
    (tmp_path / "t.txt").write_text(f"gone.wav {HUMAN}\npart.wav {HUMAN}\n{HUMAN} gone.wav\n")
    run = cli("verify", "--trials", tmp_path / "t.txt")
    assert [r["verdict"] for r in records(run)] == ["error", "same_speaker", "error"]
    assert run.status == 1 and run.err.count("gone.wav") == 1


def wespeaker_graph(path, bins=80):
    """WeSpeaker's interface, around each band's peak less the mean of those."""
    nodes = [
        helper.make_node("ReduceMax", ["feats"], ["peaks"], axes=[1], keepdims=0),
        helper.make_node("ReduceMean", ["peaks"], ["level"], axes=[1]),
        helper.make_node("Sub", ["peaks", "level"], ["embs"]),
    ]
    feats = helper.make_tensor_value_info("feats", TensorProto.FLOAT, ["B", "T", bins])
    embs = helper.make_tensor_value_info("embs", TensorProto.FLOAT, ["B", bins])
    graph, opset = helper.make_graph(nodes, "speaker", [feats], [embs]), helper.make_opsetid("", 14)
    onnx.save(helper.make_model(graph, opset_imports=[opset], ir_version=8), path)
    return path


def test_an_onnx_model_decides_only_once_calibrated(cli, trials, tmp_path):
    (path, root), graph = trials, wespeaker_graph(tmp_path / "w.onnx")
    run = cli("verify", "--trials", path, "--root", root, "--model", graph, "-o", tmp_path / "s")
    assert run.status == 0 and "not calibrated" in run.err
    part = speech()[:90_000], RATE
    assert earwitness.load(graph).verify(part, HUMAN).verdict == "uncertain"
    run = cli("calibrate", tmp_path / "s", "--key", path, "--model", graph, "-o", tmp_path / "m")
    assert run.status == 0
    calibrated = earwitness.load(tmp_path / "m")
    known = earwitness.load(graph).embed(part)
    assert calibrated.verify(known, HUMAN).speaker_score > 0
    assert calibrated.verify(SYNTHETIC, SYNTHETIC).verdict == "spoof"


def test_another_kind_of_onnx_model_is_named(tmp_path):
    with pytest.raises(ModelError, match="not a WeSpeaker model"):
        earwitness.load(wespeaker_graph(tmp_path / "w.onnx", bins=40)).embed(HUMAN)


def test_campplus_gets_poveys_window_and_its_earlier_embeddings_still_fit(tmp_path):
    plain = earwitness.load(wespeaker_graph(tmp_path / "resnet.onnx"))
    (tmp_path / "campplus.onnx").write_bytes((tmp_path / "resnet.onnx").read_bytes())
    povey, part = earwitness.load(tmp_path / "campplus.onnx"), (speech()[:90_000], RATE)
    earlier, now = plain.embed(part), povey.embed(part)
    assert earlier.head != now.head and not np.allclose(earlier.vector, now.vector, atol=1e-4)
    assert povey.verify(earlier, HUMAN).speaker_score == plain.verify(earlier, HUMAN).speaker_score
