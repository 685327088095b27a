"""Live calls over WebSocket, with a mock of Twilio, all on loopback."""

import base64
import hmac
import json
import ssl
import subprocess
import threading
from contextlib import ExitStack

import httpx2
import numpy as np
import pytest
from recordings import HUMAN, RATE, SYNTHETIC, ffmpeg, speech
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import earwitness
from earwitness.server.access import Access
from earwitness.server.limits import Limits

END, TOKEN = '{"event": "end"}', "a-token-for-these-tests"
FAKE = np.rint(np.tile(speech(SYNTHETIC), 3) * 2**15).astype("<i2").tobytes()
PCM = f"encoding=s16le&rate={RATE}"


def call(client, query="", **options):
    return connect(f"ws://127.0.0.1:{client.port}/v1/stream?{query}", proxy=None, **options)


def answers(socket):
    found = []
    with pytest.raises(ConnectionClosed):
        while True:
            found.append(json.loads(socket.recv(120)))
    return found


def refusal(client, query="", **options):
    with pytest.raises(InvalidStatus) as refused:
        call(client, query, **options)
    return refused.value.response.status_code


def raw(path, encoding, folder):
    return ffmpeg("-i", path, "-ar", 8000, "-f", encoding, folder / f"{path.stem}.raw").read_bytes()


@pytest.mark.parametrize("encoding", ["mulaw", "alaw", "s16le"])
def test_events_come_and_then_the_record_of_the_same_file(client, model, tmp_path, encoding):
    data, expected = raw(HUMAN, encoding, tmp_path), []
    with call(client, f"encoding={encoding}&rate=8000&id=ticket") as socket:
        for start in range(0, len(data), 161):
            socket.send(data[start : start + 161])
        socket.send(END)
        found = answers(socket)
    assert socket.close_code == 1000
    expected.append(model.detect(data, encoding=encoding, rate=8000, on_event=expected.append))
    assert found == json.loads(json.dumps(expected, default=vars).replace("<bytes>", "ticket"))


def test_a_synthetic_caller_is_flagged_during_the_call(client):
    with call(client, f"{PCM}&id=during") as socket:
        socket.send(FAKE)
        while (event := json.loads(socket.recv(120)))["verdict"] != "spoof":
            pass
        assert event["flagged_at"] == event["end"] < 13
        (state,) = client.get("/v1/calls", params={"id": "during"}).json()
        assert (state["state"], state["verdict"]) == ("live", "spoof")


def test_twilios_two_tracks_are_judged_apart(start, model, tmp_path, until):
    gallery = earwitness.Gallery(tmp_path / "g.db", model)
    tracks = {
        "inbound": raw(HUMAN, "mulaw", tmp_path),
        "outbound": raw(SYNTHETIC, "mulaw", tmp_path),
    }
    gallery.enroll("her", tracks["inbound"][4000:], encoding="mulaw")
    client = start(gallery=gallery, access=Access(token=TOKEN, twilio_token="twilio"))
    address = f"wss://127.0.0.1:{client.port}/v1/stream".encode()
    signed = {
        "X-Twilio-Signature": base64.b64encode(hmac.digest(b"twilio", address, "sha1")).decode()
    }
    assert refusal(client, additional_headers={"X-Twilio-Signature": "AAAA"}) == 401
    assert client.get("/v1/calls", headers=signed).status_code == 401
    form = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    begun = {"streamSid": "MZ1", "accountSid": "AC1", "callSid": "CA1", "tracks": list(tracks)}
    begun |= {
        "mediaFormat": form,
        "customParameters": {"claimed": "her", "search": "true", "x": ""},
    }
    with call(client, additional_headers=signed) as socket:
        socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        socket.send(json.dumps({"event": "start", "sequenceNumber": "1", "start": begun}))
        for late, (track, data) in zip((0, 10_000), tracks.items(), strict=True):
            for at in range(0, len(data), 160):
                payload = base64.b64encode(data[at : at + 160]).decode()
                media = {"track": track, "timestamp": str(late + at // 8), "payload": payload}
                socket.send(json.dumps({"event": "media", "media": media, "streamSid": "MZ1"}))
        socket.send(json.dumps({"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "1"}}))
        socket.send(json.dumps({"event": "stop", "stop": {"callSid": "CA1"}}))
        assert answers(socket) == []
    (state,) = client.get("/v1/calls", headers={"Authorization": f"Bearer {TOKEN}"}).json()
    caller, agent = state["voices"]
    assert (state["id"], state["state"], caller["track"], agent["track"]) == ("CA1", "ended", 1, 2)
    assert caller["score"] > 0 > agent["score"] and agent["turns"][0]["start"] > 9.9
    assert state["claim"]["voice"] == 1 and [one["name"] for one in state["matches"]] == ["her"]


def test_a_stream_passes_the_same_checks_as_a_request(start, client):
    guarded = start(access=Access(token=TOKEN))
    assert refusal(guarded) == refusal(guarded, f"token={TOKEN}") == 401
    assert refusal(client, origin="http://elsewhere.invalid") == 403
    for query in "encoding=mp3", "encoding=s16le", "rate=5", "colour=red":
        assert refusal(client, query) == 422
    for proof in (
        {"additional_headers": {"Authorization": f"Bearer {TOKEN}"}},
        {"subprotocols": ["earwitness", f"bearer.{TOKEN.encode().hex()}"]},
    ):
        with call(guarded, **proof) as socket:
            socket.send(END)
            assert answers(socket)[0]["verdict"] == "no_speech"


@pytest.mark.parametrize(
    ("limits", "query", "message", "cause"),
    [
        ({"stream_seconds": 5}, PCM, FAKE, "longer than"),
        ({"silence_seconds": 5}, "", b"\xff" * 80_000, "nobody has spoken"),
        ({"stall_seconds": 0.3}, "", b"\xff", "no audio came"),
        ({}, "", "not JSON", "cannot be read"),
        (
            {},
            "",
            '{"event": "media", "media": {"timestamp": 99999999999, "payload": ""}}',
            "longer",
        ),
        ({}, "claimed=her", b"\xff", "no gallery"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_breach_is_named_and_ends_the_call(start, limits, query, message, cause):
    with call(start(limits=Limits(**limits)), query) as socket:
        socket.send(message)
        assert cause in answers(socket)[0]["error"]
    assert socket.close_code == 1008


def test_a_call_outlasts_the_limit_on_a_stalled_request(start, until):
    with call(start(limits=Limits(stall_seconds=0.5))) as socket:
        for _ in range(30):
            socket.send(b"\xff" * 400)
            threading.Event().wait(0.05)
        socket.send(END)
        assert [one["seconds"] for one in answers(socket)] == [1.5]


def test_no_client_takes_all_places_no_call_a_thread_and_a_dropped_one_frees_its_own(start, until):
    client = start(limits=Limits(streams=40))
    with ExitStack() as stack:
        before = threading.active_count()
        sockets = [stack.enter_context(call(client, ping_interval=None)) for _ in range(30)]
        for socket in sockets:
            socket.send(b"\xff" * 8000)
        until(lambda: sum(one["seconds"] for one in client.get("/v1/calls").json()) == 30)
        assert threading.active_count() - before - len(sockets) < 20  # each client has a thread
        assert refusal(client) == 429
        sockets[0].socket.shutdown(2)
        until(lambda: "earwitness_live_calls 29.0" in client.get("/metrics").text)
        assert [one["state"] for one in client.get("/v1/calls").json()].count("ended") == 1


def test_requests_and_calls_over_https(start, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 1 -addext"
    made = [*command.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(made, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=certificate)
    port = start(certificate=certificate, key=key, access=Access(token=TOKEN)).port
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx2.Client(verify=trust, trust_env=False, headers=headers, timeout=120) as secure:
        files = {"file": SYNTHETIC.read_bytes()}
        assert secure.post(f"https://127.0.0.1:{port}/v1/detect", files=files).json()["score"] < 0
    address = f"wss://127.0.0.1:{port}/v1/stream?{PCM}"
    with connect(address, ssl=trust, proxy=None, additional_headers=headers) as socket:
        socket.send(FAKE[: len(FAKE) // 3])
        socket.send(END)
        assert answers(socket)[-1]["verdict"] == "spoof"
