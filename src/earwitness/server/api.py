"""The routes under `/v1`: thin calls of `Model`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends
from fastapi.responses import StreamingResponse

from earwitness.errors import AudioError
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.model import Known, Model
from earwitness.inference.verification import Verification
from earwitness.server.queue import Queue, Ticket
from earwitness.server.schemas import (
    DIGEST_HEADER,
    Description,
    DetectForm,
    Form,
    OneChannelForm,
    ReadingForm,
    Refusal,
    VerifyForm,
    Voice,
)
from earwitness.server.uploads import Upload

Record = TypeVar("Record", Detection, Embedding, Verification)
Judged = TypeVar("Judged", Detection, Verification)
REFUSALS = {
    400: "The form is malformed, or the Host header is unknown.",
    401: "The server has an API token, and it was not sent.",
    403: "The request came from another site's page.",
    408: "The upload stalled.",
    413: "The upload is too large, or its audio too long.",
    415: "The body is not multipart/form-data.",
    422: "A recording cannot be decoded, or a field is missing or wrong.",
    503: "The queue is full. Try again after Retry-After seconds.",
}
DIGEST = {"description": "Of each recording, known ones first.", "schema": {"type": "string"}}
RECORD = {
    "description": "The record, or with `channel=each` a list of them.",
    "headers": {DIGEST_HEADER: DIGEST},
}
WAV = {"description": "16-bit PCM.", "content": {"audio/wav": {}}}


def _taking(form: type[Form], success: dict[str, Any] = RECORD) -> dict[str, Any]:
    refusals = {code: {"model": Refusal, "description": why} for code, why in REFUSALS.items()}
    return {"openapi_extra": form.described(), "responses": {200: success, **refusals}}


def _checked(records: Iterator[Record]) -> list[Record]:
    found = list(records)
    if error := next(filter(None, (record.error for record in found)), None):
        raise AudioError(error)
    return found


def routes(model: Model, queue: Queue) -> APIRouter:
    router, admitted, config = APIRouter(), Depends(queue.admit), model.stored.config
    description = Description(
        model=model.version,
        version=version("earwitness"),
        detector=config.detector.calibration if config.detector else None,
        speaker=config.speaker.calibration if config.speaker else None,
        limits=queue.limits,
    )

    def answer(task: str, form: ReadingForm, records: list[Judged]) -> Judged | list[Judged]:
        for record in records:
            queue.metrics.verdicts.labels(task, record.verdict).inc()
        return records if form.channel == "each" else records[0]

    @router.post("/v1/detect", **_taking(DetectForm))
    async def detect(ticket: Annotated[Ticket, admitted]) -> Detection | list[Detection]:
        """Tell whether the voice in a recording is human or synthetic."""
        form = await ticket.read(DetectForm)
        await ticket.check(upload := form.upload(form.file))
        judge = partial(
            model.detect_many, [upload.rewound()], channel=form.channel, prior=form.prior
        )
        return answer(
            "detect", form, await ticket.score(lambda heard: _checked(judge(heard=heard)))
        )

    @router.post("/v1/verify", **_taking(VerifyForm))
    async def verify(ticket: Annotated[Ticket, admitted]) -> Verification | list[Verification]:
        """Tell whether a recording is of a known person, and not of an impostor or a clone."""
        form = await ticket.read(VerifyForm)
        known, questioned = list(map(Upload, form.known)), form.upload(form.questioned)
        voices = [await Voice.read(part) for part in form.voice]
        await ticket.check(*known, questioned)
        sources: list[Known] = [*(one.rewound() for one in known), *voices]
        asked = replace(questioned.rewound(), path=questioned.id)
        judge = partial(model.verify_many, sources, [asked], channel=form.channel)
        return answer(
            "verify", form, await ticket.score(lambda heard: _checked(judge(heard=heard)))
        )

    @router.post("/v1/embed", **_taking(OneChannelForm))
    async def embed(ticket: Annotated[Ticket, admitted]) -> Voice:
        """Give the speaker embedding of a recording."""
        form = await ticket.read(OneChannelForm)
        await ticket.check(upload := form.upload(form.file))
        (record,) = await ticket.score(
            lambda heard: _checked(model.embed_many([upload.rewound()], heard=heard))
        )
        return Voice.model_validate(record, from_attributes=True)

    @router.post("/v1/decode", response_class=StreamingResponse, **_taking(OneChannelForm, WAV))
    async def decode(ticket: Annotated[Ticket, admitted]) -> StreamingResponse:
        """Give a recording back as the model hears it, in a form that any browser plays."""
        form = await ticket.read(OneChannelForm)
        await ticket.check(upload := form.upload(form.file))
        return StreamingResponse(upload.as_wav(), media_type="audio/wav")

    @router.get("/v1/model", response_description="The description.")
    async def describe() -> Description:
        """Give the model's version, thresholds and error rates, and the server's limits."""
        return description

    return router
