"""Runs the application on a socket, in uvicorn."""

import asyncio
import logging
import os
import socket
import ssl
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from earwitness.errors import UsageError
from earwitness.gallery.gallery import Gallery
from earwitness.inference.model import Model
from earwitness.server.access import Access, is_loopback
from earwitness.server.application import create_app
from earwitness.server.limits import LARGEST_MESSAGE_BYTES, Limits

log = logging.getLogger("earwitness")


class Server(uvicorn.Server):
    """`run()` serves until SIGTERM, SIGINT or `should_exit`, then finishes accepted work.

    `certificate` is a PEM file for HTTPS, which holds the private key too unless `key` is given.
    """

    def __init__(
        self,
        model: Model,
        port: int = 8000,
        access: Access = Access(),  # noqa: B008
        limits: Limits = Limits(),  # noqa: B008
        certificate: Path | None = None,
        key: Path | None = None,
        gallery: Gallery | None = None,
    ) -> None:
        tls = _tls(certificate, key) if certificate else None
        # Bound first, so that a taken port fails at once. Nothing connects until the model is warm.
        self._socket = _bind(access.host, port)
        host = f"[{access.host}]" if ":" in access.host else access.host
        self.url = f"{'https' if tls else 'http'}://{host}:{self._socket.getsockname()[1]}"
        if not tls and not is_loopback(access.host):
            log.warning("without --certificate, the token and the audio travel unencrypted")
        logging.getLogger("python_multipart").setLevel(logging.ERROR)  # it quotes uploads' bytes
        config = uvicorn.Config(
            create_app(model, access, limits, gallery),
            http=_connection(limits.stall_seconds),
            ws="websockets-sansio",
            ws_max_size=LARGEST_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,  # a stream that sends nothing is closed anyway
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([self._socket])
        log.info("Listening on %s", self.url)


def _tls(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise UsageError(f"{certificate}: not a certificate with its key: {error}") from None
    return context


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UsageError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener


def _connection(stall_seconds: float) -> type[asyncio.Protocol]:
    class Connection(H11Protocol):
        """uvicorn would wait for ever for a request's headers, and for an answer to be read."""

        _upgraded = False

        def handle_websocket_upgrade(self, event: Any) -> None:
            self._upgraded = True
            super().handle_websocket_upgrade(event)

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._watch(None)

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            super().connection_lost(exc)

        def _watch(self, before: object) -> None:
            idle = not self._upgraded and (self.cycle is None or self.cycle.response_complete)
            unsent = self.transport.get_write_buffer_size()
            now = self.cycle, idle, unsent
            if now == before and (idle or unsent):
                self.transport.abort()
            elif unsent or not self.transport.is_closing():
                self._timer = self.loop.call_later(stall_seconds, self._watch, now)

    return Connection
