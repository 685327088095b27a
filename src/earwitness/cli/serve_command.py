"""`earwitness serve`."""

import gc
import os
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.options import DeviceOption, ModelOption, PrecisionOption, VoicesOption
from earwitness.errors import UsageError
from earwitness.extras import needing
from earwitness.gallery.gallery import Gallery
from earwitness.inference.model import load
from earwitness.server.access import TOKEN_VARIABLE, TWILIO_VARIABLE, Access
from earwitness.server.limits import Limits


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs EARWITNESS_TOKEN.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that clients use for it; may be repeated."),
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate's private key.")
    ] = None,
    max_megabytes: Annotated[
        float, typer.Option(min=0.001, help="Of one request's upload.")
    ] = Limits.upload_bytes // 10**6,
    max_minutes: Annotated[
        float, typer.Option(min=0.01, help="Of one request's audio.")
    ] = Limits.audio_seconds // 60,
    max_queue: Annotated[
        int, typer.Option(min=1, help="Requests in hand at one time.")
    ] = Limits.queue,
    max_streams: Annotated[
        int, typer.Option(min=1, help="Live calls at one time.")
    ] = Limits.streams,
    client_share: Annotated[
        float, typer.Option(min=0, max=1, help="Of those two, that one address may hold.")
    ] = Limits.client_share,
    gallery: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve this gallery, made if it is absent.")
    ] = None,
    voices: VoicesOption = True,
    model: ModelOption = "default",
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Serve a web page and an HTTP API for recordings, live calls and a gallery.

    If the environment variable EARWITNESS_TOKEN is set, clients must send its value.
    """
    with needing("server", "serve"):
        from earwitness.server.listening import Server
    if key and not certificate:
        raise UsageError("--key goes with --certificate")

    tokens = os.environ.get(TOKEN_VARIABLE), os.environ.get(TWILIO_VARIABLE)
    access = Access(host, tuple(allow_host or ()), *tokens)
    limits = Limits(round(max_megabytes * 1e6), max_minutes * 60, max_queue)
    limits = replace(limits, streams=max_streams, client_share=client_share)

    loaded = load(model, device=device, precision=precision, voices=voices)
    names = Gallery(gallery, loaded) if gallery else None
    server = Server(loaded, port, access, limits, certificate, key, names)
    # A decoder's buffers wait for a full collection, which Python puts off while most objects
    # are old. With those set aside and the rest counted anew, it comes often and costs little.
    gc.freeze()
    gc.collect()
    # uvicorn raises the signal again when it has finished, but that stop is a success.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run()
