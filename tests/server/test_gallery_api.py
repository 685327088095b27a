import json

import pytest
from recordings import HUMAN, RATE, SYNTHETIC, in_turns, speech, write

import earwitness


@pytest.fixture(scope="module")
def served(start, model, tmp_path_factory):
    return start(gallery=earwitness.Gallery(tmp_path_factory.mktemp("served") / "g.db", model))


def test_enrolling_searching_and_removing(served, client, tmp_path):
    call = write(tmp_path / "call.wav", in_turns(speech(SYNTHETIC), speech()[RATE // 2 :])[0])

    def post(route, path=None, field="file", **data):
        files = {field: (path.name, path.read_bytes())} if path else {}
        return served.post(f"/v1/{route}", files=files | {k: (None, v) for k, v in data.items()})

    assert post("enroll", HUMAN, name="her").json()["added"] == ["human.flac"]
    refused = post("enroll", SYNTHETIC, name="menu")
    assert (refused.status_code, refused.json()["refused"]) == (422, "synthetic")
    assert post("enroll", SYNTHETIC, name="menu", tag="agent", force="true").status_code == 200
    matches = post("search", call, ignore="agent").json()["matches"]
    assert [(one["name"], one["voice"]) for one in matches] == [("her", 2)]
    assert post("detect", call, ignore="agent").json()["verdict"] != "spoof"
    assert post("detect", call, ignore="nobody").status_code == 422
    assert post("verify", call, "questioned", name="her").json()["voice"] == 2
    files = [("file", (path.name, path.read_bytes())) for path in (call, HUMAN)]
    assert [one["recordings"] for one in served.post("/v1/link", files=files).json()] == [2, 1]
    assert post("gallery/rename", name="her", new="she").status_code == 200
    assert post("gallery/remove", name="menu").status_code == 200
    assert [one["name"] for one in served.get("/v1/gallery").json()] == ["she"]
    assert len(json.loads(served.get("/v1/gallery/export").text)["recordings"][0]["vector"]) == 384
    assert client.get("/v1/gallery").status_code == 404


def test_every_field_of_the_reference_is_described(served):
    described = served.get("/openapi.json").json()
    schemas = dict(described["components"]["schemas"])
    for path, methods in described["paths"].items():
        if "post" in methods:
            schemas[path] = methods["post"]["requestBody"]["content"]["multipart/form-data"][
                "schema"
            ]
    bare = [
        f"{name}.{field}"
        for name, schema in schemas.items()
        for field, about in schema["properties"].items()
        if not about.get("description") and "ValidationError" not in name
    ]
    assert not bare


@pytest.mark.parametrize("record", [b"{}", b"[", b'{"path": 1}', b"\xff"])
def test_a_report_needs_a_record(client, record):
    assert client.post("/v1/report", files={"record": record}).status_code == 422
