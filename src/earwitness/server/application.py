"""The ASGI application: the API, its reference, the page, health and metrics."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.errors import EarwitnessError
from earwitness.gallery.gallery import Gallery
from earwitness.inference.model import Model
from earwitness.server.access import Access
from earwitness.server.api import routes
from earwitness.server.gallery_api import gallery_routes
from earwitness.server.gate import Gate, refusal
from earwitness.server.limits import Limits
from earwitness.server.monitoring import Metrics
from earwitness.server.queue import Queue
from earwitness.server.schemas import Done
from earwitness.server.served_names import ServedNames
from earwitness.server.streaming import stream_routes

PAGE, SAMPLES = Path(__file__).with_name("page"), Path(__file__).parents[1] / "samples"
WARMING_SAMPLES = SAMPLE_RATE * 3 // 2
CLIENT_LEFT = 499  # as nginx counts it; nobody is there to receive it
mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain


def create_app(
    model: Model, access: Access, limits: Limits, gallery: Gallery | None = None
) -> Gate:
    """Returns once the model is loaded and has scored a recording."""
    if gallery:
        gallery.open()
    _warm(model)
    app = FastAPI(
        title="earwitness",
        summary="Tell whether a voice is human, and whether it is who it claims to be.",
        version=version("earwitness"),
        docs_url=None,  # FastAPI's own pages load their scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    metrics = Metrics()
    # This only documents the token. The gate has checked it by then.
    secured = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    names, queue = ServedNames(model, gallery), Queue(limits, metrics)
    sockets, calls = stream_routes(names, limits, metrics)
    app.include_router(sockets)
    for router in routes(names, queue), calls, *([gallery_routes(names, queue)] if gallery else []):
        app.include_router(router, dependencies=secured)

    @app.get("/healthz", response_description="The server takes work.")
    async def health() -> Done:
        """Answer once the model is loaded and warm. Needs no token."""
        return Done()

    @app.get(
        "/metrics",
        response_class=PlainTextResponse,
        response_description="Prometheus' text format.",
        dependencies=secured,
    )
    async def measure() -> Response:
        """Give counts of requests, verdicts and audio, latencies and the queue's length."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"))
    app.add_route("/docs", lambda _: FileResponse(PAGE / "reference.html"))
    app.mount("/page", StaticFiles(directory=PAGE))
    app.mount("/samples", StaticFiles(directory=SAMPLES))
    for kind in HTTPException, EarwitnessError, ClientDisconnect, Exception:
        app.add_exception_handler(kind, _refuse)
    return Gate(app, access, metrics, routes={*app.openapi()["paths"], "/v1/stream"})


def _warm(model: Model) -> None:
    waveform = read_waveform(SAMPLES / "human.flac")
    sample = waveform[:WARMING_SAMPLES], SAMPLE_RATE
    if model.stored.config.speaker:
        model.verify(
            (waveform[-WARMING_SAMPLES:], SAMPLE_RATE), sample
        )  # which runs the detector too
    else:
        model.detect(sample)


async def _refuse(_: HTTPConnection, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_LEFT)
    if isinstance(error, EarwitnessError):
        return refusal(HTTPException(422, str(error)))
    if isinstance(error, HTTPException):
        return refusal(error)
    return refusal(HTTPException(500, "the server failed; its log says why"))
