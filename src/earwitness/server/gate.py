"""What every request passes through: the access check, protective headers and the metrics."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earwitness.server.access import Access
from earwitness.server.monitoring import Metrics

LINGER_SECONDS = 5
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Gate:
    def __init__(
        self, app: ASGIApp, access: Access, metrics: Metrics, routes: Collection[str]
    ) -> None:
        self._app, self._access, self._metrics, self._routes = app, access, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Every kind of connection is checked, and an unknown kind is an error."""
        exchange = Exchange(receive, send, has_body=scope["type"] == "http")
        start, app = time.monotonic(), self._app
        route = scope["path"] if scope["path"] in self._routes else "other"

        async def counted(message: Message) -> None:
            if message["type"].endswith("http.response.start"):
                MutableHeaders(scope=message).update(HEADERS)
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.latency.labels(route).observe(time.monotonic() - start)
            await exchange.send(message)

        try:
            self._access.check(HTTPConnection(scope))
        except HTTPException as error:
            app = refusal(error)
        await app(scope, exchange.receive, counted)


class Exchange:
    """Lets a refusal reach a client that is still sending.

    Closing at once would reset the connection and lose the answer (RFC 9112, section 9.6), so
    what arrives in the next few seconds is read and dropped.
    """

    def __init__(self, receive: Receive, send: Send, *, has_body: bool) -> None:
        self._receive, self._send = receive, send
        self._arriving, self._lingers = has_body, False

    async def receive(self) -> Message:
        message = await self._receive()
        self._arriving = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message.get("status", 0) >= 400 and self._arriving:
            self._lingers = True
            MutableHeaders(scope=message)["Connection"] = "close"
        elif self._lingers and not message.get("more_body"):
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while self._arriving:
                        await self.receive()
            message = {"type": "http.response.body"}
        await self._send(message)
