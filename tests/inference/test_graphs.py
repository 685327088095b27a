import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from recordings import HUMAN, RATE, SYNTHETIC, speech

import earwitness
from earwitness.audio.windows import windows
from earwitness.encoders import hardware
from earwitness.errors import ModelError, UsageError
from earwitness.inference import graphs
from earwitness.inference.export import export
from earwitness.inference.passes import deepest, sharing
from earwitness.models.config import DetectorConfig, Member, ModelConfig, NetworkConfig
from earwitness.models.folder import StoredModel, read_model, write_model
from earwitness.models.network import learned_state, new_head


@pytest.fixture(scope="module")
def int8():
    return earwitness.load(device="cpu", precision="int8")


@pytest.fixture(scope="module")
def exact():
    return earwitness.load(device="cpu", precision="float32")


@pytest.mark.parametrize("path", [HUMAN, SYNTHETIC])
def test_the_int8_graph_stays_near_float32(int8, exact, path):
    assert int8.detect(path).score == pytest.approx(exact.detect(path).score, abs=0.7)
    assert int8.embed(path).vector @ exact.embed(path).vector > 0.99


def test_digital_silence_inside_speech_scores_as_in_float32(int8, exact):
    sound = speech()[: 3 * RATE].copy()
    sound[RATE : RATE + 700] = 0
    scores = [model.detect((sound, RATE)).score for model in (int8, exact)]
    assert scores[0] == pytest.approx(scores[1], abs=0.7)


def test_a_prepared_graph_runs_without_pytorch(int8):
    expected = int8.detect(HUMAN).score
    program = "import sys; sys.modules['torch'] = None; from earwitness.cli.app import main; main()"
    options = "detect", HUMAN, "--device=cpu", "--precision=int8", "--format=jsonl"
    done = subprocess.run([sys.executable, "-c", program, *options], capture_output=True, text=True)
    assert f'"score": {expected},' in done.stdout, done.stderr


def test_a_cpu_without_int8_instructions_keeps_to_floats(monkeypatch):
    monkeypatch.setattr(hardware, "__cpu_features__", {"ASIMD": True})
    (networks,) = sharing(read_model(), None)
    assert not graphs.suits(networks, "cpu")


def test_a_damaged_graph_is_named(monkeypatch, tmp_path):
    (tmp_path / graphs.GRAPH_FILE).write_bytes(b"not a graph")
    monkeypatch.setattr(graphs, "_graph", lambda *_: tmp_path)
    with pytest.raises(ModelError, match="delete it"):
        earwitness.load(device="cpu", precision="int8").detect(HUMAN)


def test_an_export_gives_the_scores_of_detect_and_the_vectors_of_embed(cli, exact, tmp_path):
    assert cli("export", "-o", tmp_path / "m.onnx").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    facts = session.get_modelmeta().custom_metadata_map
    assert float(facts["spoof_below"]) == exact.detector.calibration.reject_below
    windowing = deepest(sharing(exact.stored, None)[0]).config.windows
    for path, seconds in (HUMAN, 2), (SYNTHETIC, 5):
        sound = speech(path)[: seconds * RATE]
        (window,) = windows([sound], windowing)
        batch = np.stack([window.samples, window.samples / 50])
        scores, vectors = session.run(["score", "embedding"], {"waveforms": batch})
        np.testing.assert_allclose(scores, exact.detect((sound, RATE)).score, atol=0.01)
        np.testing.assert_allclose(vectors[1], exact.embed((sound, RATE)).vector, atol=1e-3)


def test_a_cqcc_branch_is_refused_by_name(cli, tiny_encoder, tmp_path):
    encoder = {"name": str(tiny_encoder()), "depth": 1, "precision": "float32"}
    network = NetworkConfig(encoder=encoder, windows={"mode": "start"}, head={"kind": "mhfa"})
    state = learned_state(new_head(network.head, network.encoder))
    tensors = {f"detector.0.heads.0.{name}": tensor.numpy() for name, tensor in state.items()}
    config = ModelConfig(name="mhfa", detector=DetectorConfig(members=(Member(network=network),)))
    write_model(tmp_path / "mhfa", StoredModel(config, tensors))
    run = cli("export", "--model", tmp_path / "mhfa", "-o", tmp_path / "m.onnx")
    assert run.status == 2 and "CQCC branch" in run.err
    assert not (tmp_path / "m.onnx").exists()


def test_an_export_replaces_nothing_unasked(tmp_path):
    (tmp_path / "m.onnx").write_text("mine")
    with pytest.raises(UsageError, match="exists already"):
        export(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_text() == "mine"
