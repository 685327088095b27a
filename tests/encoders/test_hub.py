import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import torch
from failing import no_room_for
from safetensors.torch import save

from earwitness.encoders import hub
from earwitness.errors import ModelError

TENSORS = {f"layer.{n}": torch.full((300_000,), float(n)) for n in range(6)}
CHECKPOINT, TENSOR_BYTES = save(TENSORS), 1_200_000


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(mock.status)
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            body = CHECKPOINT[first : last + 1][: mock.cut_after]
            mock.sent += len(body)
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as mock:
        mock.sent, mock.cut_after, mock.status = 0, None, 206
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{mock.server_port}/"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: address)
        monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path))
        yield mock
        mock.shutdown()


def fetch(*layers):
    found = hub.tensors("a/b", "0" * 40, "model.safetensors", lambda key: int(key[-1]) in layers)
    assert sorted(found) == [f"layer.{n}" for n in layers]
    assert all(torch.equal(tensor, TENSORS[key]) for key, tensor in found.items())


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


def test_a_damaged_file_is_named(server, tmp_path):
    fetch(0)
    next(tmp_path.rglob("layer.0")).write_bytes(b"")
    with pytest.raises(ModelError, match=r"layer\.0.*delete it"):
        fetch(0)
