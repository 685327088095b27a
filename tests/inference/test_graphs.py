import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from failing import zero_tail
from recordings import HUMAN, RATE, SYNTHETIC, speech

import earwitness
from earwitness import hardware
from earwitness.audio.windows import windows
from earwitness.errors import ModelError, UsageError
from earwitness.files import cache_folder
from earwitness.inference.export import export
from earwitness.models.config import DetectorConfig, Member, ModelConfig, NetworkConfig
from earwitness.models.folder import StoredModel, read_model, write_model
from earwitness.networks.stored_heads import learned_state, new_head
from earwitness.networks.torch_pass import TorchPass
from earwitness.networks.tracing import trace_parts
from earwitness.runtime.graph_encoder import graph_precision
from earwitness.runtime.graph_pass import GraphPass
from earwitness.runtime.parts import PARTS
from earwitness.runtime.passes import deepest, sharing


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


def without_pytorch(*arguments):
    program = "import sys; sys.modules['torch'] = None; from earwitness.cli.app import main; main()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def no_graphs(monkeypatch, tmp_path, int8):
    """A cache that has the download and nothing else."""
    int8.download()
    (tmp_path / "encoders").symlink_to(cache_folder() / "encoders")
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path))
    return tmp_path


def test_a_first_run_needs_no_pytorch(int8, no_graphs):
    done = without_pytorch("detect", HUMAN, "--device=cpu", "--precision=int8", "--format=jsonl")
    assert f'"score": {int8.detect(HUMAN).score},' in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        (f"detect {HUMAN} --precision bfloat16", "torch"),
        (f"detect {HUMAN} --device cuda", "torch"),
        ("export -o never.onnx", "torch"),
        ("train adapt --train absent.csv -o never", "train"),
        ("study layers -o never", "train"),
    ],
)
def test_what_needs_pytorch_says_what_to_install(command, extra):
    done = without_pytorch(*command.split())
    assert done.returncode == 2 and f"pip install '.[{extra}]'" in done.stderr


def test_an_nvidia_driver_without_pytorch_leaves_the_cpu(monkeypatch):
    monkeypatch.setattr(hardware, "_has_cuda_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert hardware.device_name("auto") == "cpu"


@pytest.mark.parametrize(
    ("feature", "precision"),
    [("SSE42", "float32"), ("ASIMD", "float32"), ("AVX2", "int8"), ("ASIMDDP", "int8")],
)
def test_every_cpu_gets_a_graph(monkeypatch, feature, precision):
    monkeypatch.setattr(hardware, "__cpu_features__", {feature: True})
    (networks,) = sharing(read_model(), None)
    assert graph_precision(deepest(networks).config.encoder, "cpu") == precision


def test_a_cpu_that_may_saturate_gets_weights_of_7_bits(monkeypatch, exact, no_graphs):
    monkeypatch.setattr(hardware, "__cpu_features__", {"AVX2": True})
    score = earwitness.load(device="cpu").detect(HUMAN).score
    assert score == pytest.approx(exact.detect(HUMAN).score, abs=0.7)
    stored = onnx.load(next(no_graphs.glob("graphs/*/graph.onnx"))).graph.initializer
    assert cannot_saturate(stored)


def cannot_saturate(stored):
    integers = [onnx.numpy_helper.to_array(t) for t in stored if t.data_type == t.INT8]
    return 2 * 255 * max(int(np.abs(one).max()) for one in integers) < 2**15


def test_the_shipped_graphs_compute_what_a_fresh_trace_does():
    """If this fails, run `python -m earwitness.networks.tracing`."""
    rng = np.random.default_rng(0)
    for name, fresh in trace_parts().items():
        shipped = onnx.load(PARTS / f"{name}.onnx")
        feed = {}
        for given in fresh.graph.input:
            free = 12_345 if given.name == "waveforms" else 91
            shape = [axis.dim_value or free for axis in given.type.tensor_type.shape.dim]
            feed[given.name] = rng.normal(0, 1 if len(shape) == 1 else 0.05, shape).astype("f4")
        sessions = (onnxruntime.InferenceSession(g.SerializeToString()) for g in (shipped, fresh))
        for ours, theirs in zip(*(session.run(None, feed) for session in sessions), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, err_msg=name)


def test_the_graph_and_numpy_heads_agree_with_pytorch():
    (networks,) = sharing(read_model(), "float32", voices=True)
    passes = GraphPass(networks, "float32", "default"), TorchPass(networks, "cpu", "default")
    ours, theirs = (one.batcher.submit(speech()[:50_001].copy()).result() for one in passes)
    for name in networks:
        for found, expected in zip(ours[name], theirs[name], strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-2, rtol=1e-3)


@pytest.mark.parametrize("name", ["weights", "graph.onnx", "checksum"])
def test_a_damaged_graph_is_made_again(int8, no_graphs, name):
    earwitness.load(device="cpu", precision="int8").download()
    zero_tail(next(no_graphs.glob(f"graphs/*/{name}")))
    assert earwitness.load(device="cpu", precision="int8").detect(HUMAN) == int8.detect(HUMAN)


def test_a_damaged_model_is_refused(tmp_path):
    write_model(tmp_path, read_model())
    zero_tail(tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=r"model\.safetensors.*has changed since it was written"):
        read_model(tmp_path)


def test_an_int8_export_cannot_saturate(exact, tmp_path):
    export(tmp_path / "m.onnx", precision="int8")
    stored = onnx.load(tmp_path / "m.onnx").graph.initializer
    assert cannot_saturate(stored)
    assert (tmp_path / "m.onnx").stat().st_size < 130e6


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
