"""The routes under `/v1`: thin calls of `Model`."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends
from fastapi.responses import StreamingResponse

from earwitness.errors import AudioError
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.model import Model
from earwitness.inference.verification import Verification
from earwitness.server.queue import Queue, Ticket
from earwitness.server.schemas import (
    DIGEST_HEADER,
    Description,
    DetectForm,
    Form,
    RecordingForm,
    Refusal,
    VerifyForm,
    Voice,
)
from earwitness.server.uploads import Upload
from earwitness.tables.vocabulary import KNOWN_SEPARATOR

Record = TypeVar("Record", Detection, Embedding, Verification)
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
RECORD = {"description": "The record.", "headers": {DIGEST_HEADER: DIGEST}}
WAV = {"description": "16-bit PCM.", "content": {"audio/wav": {}}}


def _taking(form: type[Form], success: dict[str, Any] = RECORD) -> dict[str, Any]:
    refusals = {code: {"model": Refusal, "description": why} for code, why in REFUSALS.items()}
    return {"openapi_extra": form.described(), "responses": {200: success, **refusals}}


def _only(records: Iterator[Record]) -> Record:
    (record,) = records
    if record.error:
        raise AudioError(record.error)
    return record


def routes(model: Model, queue: Queue) -> APIRouter:
    router, admitted, config = APIRouter(), Depends(queue.admit), model.stored.config
    description = Description(
        model=model.version,
        version=version("earwitness"),
        detector=config.detector.calibration if config.detector else None,
        speaker=config.speaker.calibration if config.speaker else None,
        limits=queue.limits,
    )

    @router.post("/v1/detect", **_taking(DetectForm))
    async def detect(ticket: Annotated[Ticket, admitted]) -> Detection:
        """Tell whether the voice in a recording is human or synthetic."""
        form = await ticket.read(DetectForm)
        await ticket.check(upload := Upload(form.file, form.channel))
        record = await ticket.score(
            lambda heard: _only(
                model.detect_many([upload.rewound()], prior=form.prior, heard=heard)
            )
        )
        queue.metrics.verdicts.labels("detect", record.verdict).inc()
        return record

    @router.post("/v1/verify", **_taking(VerifyForm))
    async def verify(ticket: Annotated[Ticket, admitted]) -> Verification:
        """Tell whether a recording is of a known person, and not of an impostor or a clone."""
        form = await ticket.read(VerifyForm)
        known, questioned = list(map(Upload, form.known)), Upload(form.questioned, form.channel)
        voices = [await Voice.read(part) for part in form.voice]
        await ticket.check(*known, questioned)
        sources = [*(one.rewound().source for one in known), *voices]
        record = await ticket.score(
            lambda heard: _only(model.verify_many(sources, [questioned.rewound()], heard=heard))
        )
        queue.metrics.verdicts.labels("verify", record.verdict).inc()
        names = [one.name for one in known] + [one.path for one in voices]
        return replace(record, known=KNOWN_SEPARATOR.join(names))

    @router.post("/v1/embed", **_taking(RecordingForm))
    async def embed(ticket: Annotated[Ticket, admitted]) -> Voice:
        """Give the speaker embedding of a recording."""
        form = await ticket.read(RecordingForm)
        await ticket.check(upload := Upload(form.file, form.channel))
        record = await ticket.score(
            lambda heard: _only(model.embed_many([upload.rewound()], heard=heard))
        )
        return Voice.model_validate(record, from_attributes=True)

    @router.post("/v1/decode", response_class=StreamingResponse, **_taking(RecordingForm, WAV))
    async def decode(ticket: Annotated[Ticket, admitted]) -> StreamingResponse:
        """Give a recording back as the model hears it, in a form that any browser plays."""
        form = await ticket.read(RecordingForm)
        await ticket.check(upload := Upload(form.file, form.channel))
        return StreamingResponse(upload.as_wav(), media_type="audio/wav")

    @router.get("/v1/model", response_description="The description.")
    async def describe() -> Description:
        """Give the model's version, thresholds and error rates, and the server's limits."""
        return description

    return router
