"""Who is let in. Nothing here listens beyond loopback."""

import socket

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from earwitness.server.access import TOKEN_VARIABLE, Access

TOKEN = "a-token-for-these-tests"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "localhost.rebound.example"}, 400),
        ({"Host": "localhost:1@rebound.example"}, 400),
        ({"Host": "192.0.2.1"}, 400),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_unknown_hosts_and_other_sites_are_refused(client, headers, status):
    answer = client.get("/v1/model", headers=headers)
    assert answer.status_code == status and "access-control-allow-origin" not in answer.headers
    assert client.post("/v1/detect", headers=headers).status_code == {200: 415}.get(status, status)


def test_another_site_may_link_to_the_page_but_not_frame_it(client):
    link = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    frame = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"})
    assert (link.status_code, frame.status_code) == (200, 403)
    assert "frame-ancestors 'none'" in link.headers["Content-Security-Policy"]
    assert client.get("/page/%2e%2e/access.py").status_code == 404


def test_a_token_guards_all_but_the_page_and_health(start, clip):
    client = start(access=Access(names=("voice.example",), token=TOKEN))
    client.headers["Host"] = "voice.example"
    for path in "/", "/page/main.js", "/docs", "/openapi.json", "/healthz":
        assert client.get(path).status_code == 200 and TOKEN not in client.get(path).text
    for wrong in b"", b"Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", b"Bearer \xe9":
        for path in "/v1/model", "/metrics", "/v1/detect":
            assert client.get(path, headers={"Authorization": wrong}).status_code == 401
    files, right = {"file": clip.read_bytes()}, {"Authorization": f"Bearer {TOKEN}"}
    assert client.post("/v1/detect", files=files).status_code == 401
    assert client.post("/v1/detect", files=files, headers=right).status_code == 200


def test_on_every_address_the_one_that_was_reached_is_a_known_host():
    def check(host):
        scope = {"type": "http", "path": "/healthz", "server": ("192.0.2.7", 8000)}
        Access("0.0.0.0", token=TOKEN).check(Request(scope | {"headers": [(b"host", host)]}))

    check(b"192.0.2.7:8000")
    with pytest.raises(HTTPException, match="unknown Host"):
        check(b"192.0.2.8:8000")


@pytest.mark.parametrize(
    ("options", "token", "message"),
    [
        (["--host", "0.0.0.0"], None, TOKEN_VARIABLE),
        (["--host", "::"], None, TOKEN_VARIABLE),
        (["--host", ""], None, TOKEN_VARIABLE),
        (["--allow-host", "voice.example"], None, TOKEN_VARIABLE),
        (["--host", "0.0.0.0"], "", "16 or more"),
        (["--certificate", __file__], None, "not a certificate"),
    ],
)
def test_an_unsafe_call_ends_before_it_listens(cli, monkeypatch, options, token, message):
    monkeypatch.setattr("earwitness.server.listening._bind", lambda *_: pytest.fail("it bound"))
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    if token is not None:
        monkeypatch.setenv(TOKEN_VARIABLE, token)
    run = cli("serve", *options)
    assert run.status == 2 and message in run.err


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("serve", "--port", port := taken.getsockname()[1])
    assert run.status == 2 and f"cannot listen on 127.0.0.1 port {port}" in run.err
