"""What the routes answer."""

import hashlib
import json
import logging
import socket
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import HUMAN, RATE, SYNTHETIC, ffmpeg, speech, tone, write
from serving import HEADERS, form, metric, post

from earwitness.audio.decoding import read_waveform
from earwitness.inference.model import Model


def upload(client, data, name="a.wav", route="detect", **fields):
    return client.post(f"/v1/{route}", files={"file": (name, data)}, data=fields)


def test_detect_and_verify_give_the_commands_records(client, clip, cli, monkeypatch):
    monkeypatch.chdir(clip.parent)
    stereo = write(clip.with_name("two.wav"), [tone(1.5), speech(SYNTHETIC)[:24_000]])
    answer = upload(client, stereo.read_bytes(), "two.wav", channel=2, prior=0.1)
    assert answer.json()["score"] is not None
    assert answer.json() == json.loads(cli("detect", "two.wav", "--channel", 2, "--prior", 0.1).out)

    files = [("known", clip), ("known", stereo), ("questioned", stereo)]
    parts = [(field, (path.name, path.read_bytes())) for field, path in files]
    answer = client.post("/v1/verify", files=parts, data={"channel": 2})
    run = cli("verify", clip.name, "two.wav", "two.wav", "--channel", 2)
    assert answer.json() == json.loads(run.out)
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for _, path in files]
    assert answer.headers["Earwitness-SHA256"].split(", ") == digests


def test_each_channel_and_a_callers_own_id(client, clip):
    stereo = write(clip.with_name("two.wav"), [speech()[:24_000], speech(SYNTHETIC)[:24_000]])
    data = stereo.read_bytes()
    each = upload(client, data, channel="each", id="call 7").json()
    assert each == [upload(client, data, channel=n, id="call 7").json() for n in (1, 2)]
    assert (each[0]["path"], each[0]["id"]) == ("a.wav", "call 7")
    assert upload(client, data, route="embed", id="call 7").json()["id"] == "call 7"
    files = {"known": ("her.wav", clip.read_bytes()), "questioned": data}
    trials = client.post("/v1/verify", files=files, data={"channel": "each", "id": "7"}).json()
    assert [(t["questioned"], t["left_out"]) for t in trials] == [
        ("7 (channel 1)", "her.wav"),
        ("7 (channel 2)", None),
    ]


def test_headerless_audio_and_tracks(client, tmp_path):
    call = ffmpeg("-i", SYNTHETIC, "-t", 2, "-ar", 8000, "-f", "alaw", tmp_path / "a").read_bytes()
    named, told = (
        upload(client, call, "a.ALAW"),
        upload(client, call, "a", encoding="alaw", rate=8000),
    )
    assert named.json()["score"] == told.json()["score"] < 0 and named.json()["seconds"] == 2
    assert "must be one of mulaw" in upload(client, call, encoding="x").json()["error"]
    maps = "-map", 0, "-map", 1, "-t", 2
    video = ffmpeg("-i", HUMAN, "-i", SYNTHETIC, *maps, tmp_path / "a.mp4").read_bytes()
    assert [upload(client, video, **chosen).json()["track"] for chosen in ({}, {"track": 1})] == [
        2,
        1,
    ]


def test_embed_gives_the_models_record(client, model, clip):
    expected = model.embed(clip)
    names = {"path": "a.wav", "id": "a.wav", "vector": expected.vector.tolist()}
    assert upload(client, clip.read_bytes(), route="embed").json() == vars(expected) | names


def against(client, clip, *parts):
    return client.post("/v1/verify", files=[*parts, ("questioned", clip.read_bytes())])


def test_a_saved_voice_stands_for_its_recording_and_is_not_encoded_again(client, clip):
    recording, other = ("her", SYNTHETIC.read_bytes()), ("known", ("a.wav", clip.read_bytes()))
    voice = "voice", ("her", upload(client, recording[1], route="embed").content)
    for beside in [other], []:
        expected = against(client, clip, *beside, ("known", recording)).json()
        before = metric(client.port, "earwitness_audio_seconds_total")
        # A saved voice does not tell whether it sounded synthetic.
        assert against(client, clip, *beside, voice).json() == expected | {"known_synthetic": None}
    assert metric(client.port, "earwitness_audio_seconds_total") - before == pytest.approx(1.5)
    assert "give known or voice" in against(client, clip).json()["error"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head": "other"}, "her.json: embedded by speaker head other"),
        ({"vector": [0.6, 0.8]}, "2 for her.json"),
        ({"vector": [0] * 192}, "her.json: not an answer"),
        ({"vector": [float("nan")] * 192}, "her.json: not an answer"),
        ({"vector": [1e308] * 192}, "her.json: not an answer"),
        ({"speech_seconds": 0}, "her.json: not an answer"),
        ({"speech_seconds": float("inf")}, "her.json: not an answer"),
        ({"error": "a refusal"}, "her.json: not an answer"),
        ({"path": "x" * 2**18}, "her.json: not an answer"),
    ],
)
def test_a_damaged_voice_is_named(client, clip, change, message):
    saved = upload(client, clip.read_bytes(), route="embed").json() | change
    answer = against(client, clip, ("voice", ("her.json", json.dumps(saved).encode())))
    assert answer.status_code == 422 and message in answer.json()["error"]


def test_no_speech_is_an_answer(client, tmp_path):
    data = write(tmp_path / "tone.wav", tone(1)).read_bytes()
    assert upload(client, data).json()["verdict"] == "no_speech"
    assert upload(client, data, route="embed").json()["vector"] is None


def test_decode_gives_what_the_model_hears(client):
    wav = upload(client, HUMAN.read_bytes(), route="decode").content
    assert np.array_equal(read_waveform(wav), speech()) and len(wav) == 44 + 2 * len(speech())


def test_a_chunked_upload_to_localhost_works(client, clip):
    body, headers = form(clip.read_bytes()), HEADERS | {"Host": f"localhost:{client.port}"}
    chunks = (body[start : start + 999] for start in range(0, len(body), 999))
    answer = client.post("/v1/detect", content=chunks, headers=headers)
    assert answer.request.headers["Transfer-Encoding"] == "chunked"
    assert answer.json()["seconds"] == 1.5


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"files": {"file": ("é.mp3", b"words")}}, 422, "é.mp3: cannot be read as audio"),
        ({"files": {"file": ("a.wav", b"")}}, 422, "a.wav: cannot be read as audio: it is empty"),
        ({"files": {"fil": b"x"}}, 422, "the nearest valid one is 'file'"),
        ({"files": {"file": (None, str(HUMAN))}}, 422, "send the file itself"),
        ({"files": [("file", b"x")] * 2}, 422, "give only one"),
        ({"files": [("file", b"x")] * 201}, 400, "Too many files"),
        ({"files": {"file": b"x"}, "data": {"prior": "nan"}}, 422, "prior"),
        ({"files": {"file": HUMAN.read_bytes()}, "data": {"channel": 2}}, 422, "no channel 2"),
        ({"files": {"file": b"x"}, "params": {"prior": 0.1}}, 422, "fields of the form"),
        ({"json": {"file": str(HUMAN)}}, 415, "multipart/form-data"),
        ({"content": form(b"x" * 99)[:-50], "headers": HEADERS}, 422, "file: Field required"),
    ],
)
def test_a_bad_request_is_told_why(client, model, request_, status, message):
    answer = client.post("/v1/detect", **request_)
    assert answer.status_code == status and message in answer.json()["error"]
    assert not model.calls


@given(st.integers(0, 2**32))
def test_a_damaged_form_gets_an_answer_or_a_named_refusal(client, clip, seed):
    rng, body = np.random.default_rng(seed), bytearray(form(clip.read_bytes()[:900], "a.wav"))
    for place in rng.integers(170, size=2):
        body[place] = rng.integers(256)
    answer = client.post("/v1/detect", content=bytes(body), headers=HEADERS)
    assert answer.status_code in (200, 400, 422)
    assert bool(answer.json()["error"]) == (answer.status_code != 200)


@pytest.mark.parametrize("name", ["../../x.wav", "clips.csv", "-", "a%03d.png", "<b>證.wav"])
def test_a_name_is_only_text(client, tmp_path, name, caplog):
    caplog.set_level(logging.DEBUG)
    record = upload(client, write(tmp_path / "a.wav", tone(0.5)).read_bytes(), name).json()
    assert (record["path"], record["seconds"]) == (name, 0.5)
    assert not [r for r in caplog.records if r.name.startswith(("earwitness", "uvicorn"))]


def test_a_suffix_still_tells_a_headerless_format(client, tmp_path):
    path = write(tmp_path / "a.g722", tone(1), "g722")
    assert client.post("/v1/decode", files={"file": ("a.G722", path.read_bytes())}).is_success


def test_an_upload_opens_no_other_file_or_address(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    private = write(tmp_path / "private.ts", tone(1), "aac")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        concat = "ffconcat version 1.0\nfile private.ts\n"
        for text in concat, hls.format(private), hls.format(address), "words":
            for name in "a.m3u8", "a.wav", str(private), address:
                assert upload(client, text.encode(), name).status_code == 422
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_reference_describes_the_real_answers(client, model, clip):
    described, data = client.get("/openapi.json").json(), clip.read_bytes()
    forms = {"detect": ["file"], "embed": ["file"], "verify": ["known", "questioned"]}
    for route, fields in forms.items():
        operation = described["paths"][f"/v1/{route}"]["post"]
        taken = operation["requestBody"]["content"]["multipart/form-data"]["schema"]
        assert taken["required"] == fields[-1:] and set(fields) <= set(taken["properties"])
        given = operation["responses"]["200"]["content"]["application/json"]["schema"]
        name = given.get("anyOf", [given])[0]["$ref"]
        schema = described["components"]["schemas"][name.split("/")[-1]]
        answer = client.post(f"/v1/{route}", files=dict.fromkeys(fields, data))
        assert schema["required"] == list(answer.json())
    about = client.get("/v1/model").json()
    assert (about["model"], about["detector"]) == (
        model.version,
        model.detector.calibration.model_dump(),
    )


def test_a_model_without_a_speaker_head_says_so(start, model, clip):
    config = model.stored.config.model_copy(update={"speaker": None})
    client = start(Model(replace(model.stored, config=config), "cpu"))
    assert client.get("/v1/model").json()["speaker"] is None
    answer = upload(client, clip.read_bytes(), route="embed")
    assert answer.status_code == 422 and "no speaker head" in answer.json()["error"]


def test_metrics_count_without_a_clients_words(start, clip):
    client = start()
    verdict = upload(client, clip.read_bytes(), "secret.wav").json()["verdict"]
    client.get("/secret")
    client.request("SECRET", "/v1/detect")
    text = client.get("/metrics").text
    assert "secret" not in text.lower()
    assert {
        'earwitness_requests_total{route="/v1/detect",status="200"} 1.0',
        'earwitness_requests_total{route="other",status="404"} 1.0',
        f'earwitness_verdicts_total{{task="detect",verdict="{verdict}"}} 1.0',
        f"earwitness_audio_seconds_total {24_000 / RATE}",
        "earwitness_queued_requests 0.0",
    } <= set(text.splitlines())


def test_a_fault_of_the_models_is_counted_and_frees_its_place(client, model, clip, monkeypatch):
    monkeypatch.setattr(model, "detect_many", lambda *_, **__: 1 / 0)
    assert post(client.port, clip) == (500, {"error": "the server failed; its log says why"})
    assert metric(client.port, 'earwitness_requests_total{route="/v1/detect",status="500"}') == 1
    assert metric(client.port, "earwitness_queued_requests") == 0
