import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
import torch
from failing import no_room_for, zero_tail
from safetensors.torch import save

from earwitness.encoders.checkpoints import load_weights
from earwitness.errors import ModelError
from earwitness.files import checksum
from earwitness.pretrained import tensors

TENSORS = {f"layer.{n}": torch.full((300_000,), float(n)) for n in range(6)}
CHECKPOINT, TENSOR_BYTES = save(TENSORS), 1_200_000
REVISION = "0" * 40


@pytest.fixture
def server(tmp_path, monkeypatch):
    counting = threading.Lock()  # requests are answered in several threads

    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            with counting:
                fault = mock.faults.pop() if mock.faults else None
            if (status := 429 if fault == "busy" else mock.status) != 206:
                return self.send_error(status)
            self.send_response(status)
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            body = CHECKPOINT[first : last + 1][: 3 if fault == "drop" else mock.cut_after]
            with counting:
                mock.sent += len(body)
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as mock:
        mock.sent, mock.cut_after, mock.status, mock.faults = 0, None, 206, []
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{mock.server_port}/"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: address)
        monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path))
        yield mock
        mock.shutdown()


def fetch(*layers):
    found = tensors.read_tensors(
        "a/b", REVISION, "model.safetensors", lambda key: int(key[-1]) in layers
    )
    assert sorted(found) == [f"layer.{n}" for n in layers]
    assert all(np.array_equal(tensor, TENSORS[key]) for key, tensor in found.items())


def test_only_the_wanted_tensors_are_downloaded_and_only_once(server):
    fetch(0, 1, 4)
    assert server.sent // TENSOR_BYTES == 3
    fetch(0, 1, 2)
    assert server.sent // TENSOR_BYTES == 4
    server.status = 503
    fetch(0, 1, 2, 4)


def test_two_at_once_share_one_download(server):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: fetch(0, 1, 2), range(2)))
    assert server.sent // TENSOR_BYTES == 3


def test_an_interrupted_download_keeps_its_whole_tensors(server):
    fetch(0)
    server.cut_after = 2 * TENSOR_BYTES - 1
    with pytest.raises(ModelError, match="Run this again with a network"):
        fetch(0, 1, 2)
    server.cut_after, server.sent = None, 0
    fetch(0, 1, 2)
    assert server.sent == 2 * TENSOR_BYTES


def test_a_full_disk_keeps_the_tensors_that_are_whole(server, tmp_path):
    fetch(0)
    with no_room_for("layer.1"), pytest.raises(OSError, match=r"layer\.1"):
        fetch(0, 1)
    assert [path.name for path in tmp_path.rglob("*.tensors/*.?")] == ["layer.0"]
    fetch(0, 1)


def test_with_no_hub_and_no_cache_the_error_says_what_to_do(server):
    server.status = 503
    with pytest.raises(ModelError, match=r"a/b.*503.*copy that folder.*EARWITNESS_CACHE"):
        fetch(0)


@pytest.mark.parametrize("fault", ["busy", "drop"])
def test_a_429_or_a_dropped_connection_is_retried(server, fault):
    server.faults = [fault, None, fault, None, fault, fault]
    fetch(0, 1, 4)
    assert not server.faults


@pytest.mark.parametrize("kept", [0, 0.98])
def test_a_damaged_tensor_is_downloaded_again_or_refused(server, tmp_path, kept):
    fetch(1, 2)
    zero_tail(path := next(tmp_path.rglob("layer.1")), kept)
    server.sent = 0
    fetch(1, 2)
    assert server.sent == TENSOR_BYTES
    zero_tail(path, kept)
    server.status = 503
    with pytest.raises(ModelError, match="not whole"):
        fetch(1, 2)


def publish(tmp_path, monkeypatch, sums):
    (tmp_path / f"{REVISION}.json").write_text(json.dumps(sums))
    monkeypatch.setattr(tensors, "PUBLISHED_CHECKSUMS", tmp_path)


def test_a_download_that_is_not_what_was_published_is_refused(server, tmp_path, monkeypatch):
    publish(tmp_path, monkeypatch, {"layer.1": checksum(b"other")})
    with pytest.raises(ModelError, match="not what was published"):
        fetch(1)


def snapshot(tmp_path):
    (folder := tmp_path / "hub/models--a--b/snapshots" / REVISION).mkdir(parents=True)
    return folder


def test_a_checkpoint_in_the_hubs_cache_is_used_unless_damaged(server, tmp_path, monkeypatch):
    publish(tmp_path, monkeypatch, {key: checksum(t.numpy()) for key, t in TENSORS.items()})
    (path := snapshot(tmp_path) / "model.safetensors").write_bytes(CHECKPOINT)
    fetch(0, 5)
    assert not server.sent
    zero_tail(path, 0.98)
    fetch(0, 5)
    assert server.sent


def test_offline_a_cached_pickle_loads(server, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    saved, loaded = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    torch.save(saved.state_dict(), snapshot(tmp_path) / "pytorch_model.bin")
    load_weights(loaded, "a/b", REVISION, str)
    assert torch.equal(loaded.weight, saved.weight)


def test_bfloat16_is_read_exactly(tmp_path):
    values = torch.randn(3, 5).bfloat16()
    (tmp_path / "w.safetensors").write_bytes(save({"w": values}))
    found = tensors.read_tensors(str(tmp_path), None, "w.safetensors", bool)
    assert np.array_equal(found["w"], values.float())
