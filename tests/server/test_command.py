"""`earwitness serve` as a process, under a small version of the load benchmark."""

import socket

from load import load
from recordings import RATE, speech, write
from serving import begin_post, form, metric, post_all, serving


def is_refused(port):
    with socket.socket() as probe:
        return bool(probe.connect_ex(("127.0.0.1", port)))


def test_no_accepted_request_is_lost_to_load_or_to_sigterm(model, tmp_path, until, capsys):
    files = [write(tmp_path / f"{n}.wav", speech()[2000 * n :][:RATE]) for n in range(24)]
    scores = {file: one.score for file, one in zip(files, model.detect_many(files), strict=True)}
    with serving("--device", "cpu") as (port, process):
        assert load(port, scores, clients=32, seed=0) == []
        assert [answer.body["path"] for answer in post_all(port, files[:2])] == ["0.wav", "1.wav"]
        until(lambda: not metric(port, "earwitness_queued_requests"))

        body = form(files[0].read_bytes())
        with begin_post(port, body, 999) as accepted:
            until(lambda: metric(port, "earwitness_queued_requests"))
            process.terminate()
            until(lambda: is_refused(port))
            accepted.sendall(body[999:])
            assert accepted.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert process.wait(120) == 0
    assert capsys.readouterr().err == ""  # no traceback, and no file's name
