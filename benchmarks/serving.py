"""Starts `earwitness serve` on loopback, and posts files to it."""

import json
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

from processes import EARWITNESS

HOST, BOUNDARY, PATIENCE_SECONDS = "127.0.0.1", "earwitness-benchmark-boundary", 600
HEADERS = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
END = f"\r\n--{BOUNDARY}--\r\n".encode()


class Served(NamedTuple):
    port: int
    process: subprocess.Popen[str]


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]


@contextmanager
def serving(*options: object) -> Iterator[Served]:
    """A warm server on a free port. It is sent SIGTERM at the end, and waited for."""
    command = [EARWITNESS, "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        relay = threading.Thread(target=shutil.copyfileobj, args=(process.stderr, sys.stderr))
        try:
            while not (line := process.stderr.readline()).startswith("Listening on "):
                if not line:
                    raise SystemExit(f"failed: {command}")
                sys.stderr.write(line)
            relay.start()
            yield Served(int(line.rpartition(":")[2]), process)
        finally:
            process.terminate()
            if relay.is_alive():
                relay.join()


def _part(field: str, name: str) -> bytes:
    disposition = f'Content-Disposition: form-data; name="{field}"; filename="{name}"'
    return f"--{BOUNDARY}\r\n{disposition}\r\n\r\n".encode()


def form(data: bytes, name: str = "upload") -> bytes:
    return _part("file", name) + data + END


def _streamed(files: dict[str, Path]) -> Iterator[bytes]:
    for place, (field, path) in enumerate(files.items()):
        yield (b"\r\n" if place else b"") + _part(field, path.name)
        with path.open("rb") as file:
            yield from iter(partial(file.read, 1 << 20), b"")
    yield END


def post(
    port: int, file: Path | bytes, route: str = "/v1/detect", voice: Path | None = None
) -> Answer:
    fields = {"voice": voice, "questioned": file} if voice else {"file": file}
    body = form(file) if isinstance(file, bytes) else _streamed(fields)
    with closing(HTTPConnection(HOST, port, PATIENCE_SECONDS)) as connection:
        connection.request("POST", route, body, HEADERS)
        response = connection.getresponse()
        return Answer(response.status, json.load(response))


def post_all(
    port: int, files: Iterable[Path], route: str = "/v1/detect", voice: Path | None = None
) -> list[Answer]:
    """From 32 clients, in the order of `files`."""
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(lambda file: post(port, file, route, voice), files))


def begin_post(port: int, body: bytes, sent: int, route: str = "/v1/detect") -> socket.socket:
    """A connection that has sent a request's headers, and `sent` bytes of its body."""
    headers = {"Host": HOST, "Content-Length": len(body), **HEADERS}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection = socket.create_connection((HOST, port), PATIENCE_SECONDS)
    connection.sendall(f"POST {route} HTTP/1.1\r\n{head}\r\n".encode() + body[:sent])
    return connection


def metric(port: int, name: str) -> float:
    """`name` includes any labels. One that has not been counted yet is 0."""
    with closing(HTTPConnection(HOST, port, PATIENCE_SECONDS)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))
