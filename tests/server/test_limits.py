"""Too much, too long, too many and too slow."""

import errno
import json
import select
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http.client import HTTPResponse
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from recordings import HUMAN, RATE, speech, write
from serving import HEADERS, begin_post, form, metric, post

from earwitness.server.limits import Limits
from earwitness.server.queue import THREADS


@pytest.fixture(scope="module")
def small(start):
    return start(
        limits=Limits(upload_bytes=1_000_000, audio_seconds=10, queue=THREADS + 1, client_share=1)
    )


@pytest.fixture(scope="module")
def impatient(start):
    return start(limits=Limits(stall_seconds=0.5))


def queued(client):
    return metric(client.port, "earwitness_queued_requests")


def answer_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response)


def repeated_flac(path, waveform, times):
    """Its frames over and over, under a header that still gives the length of one round."""
    data = write(path, waveform, "flac").read_bytes()
    return data + data[data.index(b"\xff\xf8", 42) :] * times


def test_a_large_upload_is_refused_whether_or_not_it_says_so(small):
    body = form(bytes(8_000_000))
    assert answer_on(begin_post(small.port, body, 0))[0] == 413
    assert small.post("/v1/detect", content=iter([body]), headers=HEADERS).status_code == 413
    # urllib asks for the connection to be closed, and sends everything before it reads.
    request = Request(str(small.base_url.join("/v1/detect")), body, HEADERS)
    with pytest.raises(HTTPError) as refused:
        build_opener(ProxyHandler({})).open(request)
    assert json.load(refused.value) == {"error": "the upload is over 1 MB"}


def test_days_of_audio_in_a_small_file_never_reach_the_model(client, model, tmp_path):
    days = repeated_flac(tmp_path / "a.flac", np.zeros(600 * RATE), 300)
    assert post(client.port, days) == (413, {"error": "the audio is longer than 30 minutes"})
    assert not model.calls


def test_length_is_judged_by_decoding_not_by_the_header(small, model, tmp_path):
    honest = write(tmp_path / "a.wav", np.tile(speech(), 2)).read_bytes()
    understated = repeated_flac(tmp_path / "a.flac", speech()[:RATE], 20)
    dense = write(tmp_path / "b.flac", np.zeros((8, 3 * RATE)), "flac", 192_000).read_bytes()
    assert [post(small.port, data).status for data in (honest, understated, dense)] == [413] * 3
    both = dict.fromkeys(["known", "questioned"], HUMAN.read_bytes())
    assert small.post("/v1/verify", files=both).status_code == 413
    assert not model.calls
    exact = write(tmp_path / "c.flac", np.zeros(10 * RATE), "flac")
    assert post(small.port, exact).body["seconds"] == 10
    overstated = bytearray(exact.read_bytes())
    overstated[22] = 0xFF  # the count of samples, now three days' worth
    assert post(small.port, bytes(overstated)).body["truncated"]


def test_a_file_that_is_too_slow_to_decode_is_refused(small, clip, monkeypatch):
    monkeypatch.setattr(Limits, "decoding_seconds", -1)
    assert post(small.port, clip) == (413, {"error": "clip.wav: it takes too long to decode"})


def test_a_full_queue_refuses_and_loses_nothing(small, model, clip, until):
    body, expected = form(clip.read_bytes()), post(small.port, clip).body["score"]
    model.calls.clear()
    model.going.clear()
    waiting = [begin_post(small.port, body, len(body)) for _ in range(THREADS)]
    until(lambda: len(model.calls) == THREADS)
    assert post(small.port, b"words").status == 422  # without waiting behind them
    with begin_post(small.port, body, len(body)):
        until(lambda: queued(small) == THREADS + 1)
        refused = small.post("/v1/detect", content=body, headers=HEADERS)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert small.get("/healthz").status_code == 200
    until(lambda: queued(small) == THREADS)  # the one that left gave up its place
    model.going.set()
    scores = [answer_on(one)[1]["score"] for one in waiting]
    assert scores == pytest.approx([expected] * THREADS, abs=1e-3)
    assert len(model.calls) == THREADS


def test_work_stops_when_its_client_leaves(small, model, until):
    body, before = form(HUMAN.read_bytes()), metric(small.port, "earwitness_audio_seconds_total")
    model.going.clear()
    with begin_post(small.port, body, len(body)):
        until(lambda: model.calls)
    assert queued(small) == queued(small) == 1  # by the second answer, it has seen the client go
    model.going.set()
    until(lambda: not queued(small))
    assert metric(small.port, "earwitness_audio_seconds_total") == before


def test_a_stalled_or_trickling_upload_loses_its_place(impatient):
    body = form(bytes(100_000))
    assert answer_on(begin_post(impatient.port, body, 90_000))[0] == 408
    trickling = begin_post(impatient.port, body, 200)
    while not select.select([trickling], [], [], 0.05)[0]:
        trickling.send(b"\0")
    assert answer_on(trickling)[0] == 408 and not queued(impatient)


def test_unfinished_headers_and_unread_answers_end_the_connection(impatient, tmp_path, until):
    with socket.create_connection(("127.0.0.1", impatient.port), 120) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\n")
        assert connection.recv(1) == b""
    body = form(write(tmp_path / "a.flac", np.zeros(900 * RATE), "flac").read_bytes())
    with begin_post(impatient.port, body, len(body), "/v1/decode") as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        until(lambda: not queued(impatient))


def test_no_audio_outlasts_its_request(small, tmp_path, monkeypatch, until):
    opened, temporary_file, body = [], tempfile.TemporaryFile, form(bytes(900_000))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **how: opened.append(temporary_file(**how)) or opened[-1]
    )
    with ExitStack() as stack:
        for sent in 600_000, len(body):
            stack.enter_context(begin_post(small.port, body, sent))
        until(lambda: len(opened) == 2)
        assert not list(tmp_path.iterdir())  # so that even a kill leaves nothing
    until(lambda: all(file.closed for file in opened))


def test_a_full_disk_is_a_refusal(small, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    status, body = post(small.port, bytes(900_000))
    assert status == 503 and "No space left" in body["error"]


def test_one_client_cannot_fill_the_queue(start, model, clip, until):
    client = start(limits=Limits(queue=4))
    model.going.clear()
    with ThreadPoolExecutor(3) as pool:
        send = partial(client.post, "/v1/detect", files={"file": clip.read_bytes()})
        held = [pool.submit(send) for _ in range(3)]
        until(lambda: len(model.calls) == 3)
        assert send().status_code == 429
        model.going.set()
    assert [one.result().status_code for one in held] == [200] * 3
