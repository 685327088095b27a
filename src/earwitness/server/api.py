"""The routes that need no gallery: thin calls of `Model`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import TypeAdapter

from earwitness.errors import AudioError, UsageError
from earwitness.gallery.gallery import Search
from earwitness.inference import pages
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.engine import Heard
from earwitness.inference.linking import VoiceGroup
from earwitness.inference.model import Known
from earwitness.inference.reasons import ADVICE
from earwitness.inference.verification import Verification
from earwitness.server.forms import (
    DecodeForm,
    DetectForm,
    EmbedForm,
    Form,
    ReadingForm,
    RecordingsForm,
    ReportForm,
    VerifyForm,
)
from earwitness.server.queue import Queue, Ticket
from earwitness.server.schemas import DIGEST_HEADER, Description, Refusal, SavedVoice
from earwitness.server.served_names import ServedNames
from earwitness.server.uploads import Upload

Record = TypeVar("Record", Detection, Embedding, Search, Verification)
Judged = TypeVar("Judged", Detection, Verification)
REFUSALS = {
    400: "The form is malformed, or the Host header is unknown.",
    401: "The server has an API token, and it was not sent.",
    403: "The request came from another site's page.",
    408: "The upload stalled.",
    413: "The upload is too large, or its audio too long.",
    415: "The body is not multipart/form-data.",
    422: "A recording cannot be decoded, or a field is missing or wrong.",
    429: "This address holds its share of the queue. Try again after Retry-After seconds.",
    503: "The queue is full. Try again after Retry-After seconds.",
}
DIGEST = {"description": "Of each recording, known ones first.", "schema": {"type": "string"}}
RECORD = {
    "description": "The record, or with `channel=each` a list of them.",
    "headers": {DIGEST_HEADER: DIGEST},
}
GROUPS = {"description": "The groups.", "headers": {DIGEST_HEADER: DIGEST}}
PAGE = {"description": "One page, with no script."}
LONGEST_RECORD_BYTES = 1 << 23
SAVED_RECORD = TypeAdapter[Detection | Verification](Detection | Verification)
WAV = {"description": "16-bit PCM.", "content": {"audio/wav": {}}}


def taking(form: type[Form], success: dict[str, Any] = RECORD) -> dict[str, Any]:
    refusals = {code: {"model": Refusal, "description": why} for code, why in REFUSALS.items()}
    return {"openapi_extra": form.described(), "responses": {200: success, **refusals}}


def readable(records: Iterator[Record]) -> list[Record]:
    found = list(records)
    if error := next(filter(None, (record.error for record in found)), None):
        raise AudioError(error)
    return found


async def checked(
    ticket: Ticket, form: ReadingForm, names: ServedNames, *uploads: Upload
) -> Callable[[], list[Known]]:
    """Checks the uploads, and gives what finds the voices to ignore, in a thread."""
    others = list(map(Upload, form.ignored))
    await ticket.check(*uploads, *others)
    return lambda: [*names.voices(form.ignore), *(one.rewound() for one in others)]


def routes(names: ServedNames, queue: Queue) -> APIRouter:
    model = names.model
    router, admitted, config = APIRouter(), Depends(queue.admit), model.stored.config
    description = Description(
        model=model.version,
        version=version("earwitness"),
        detector=config.detector.calibration if config.detector else None,
        speaker=config.speaker.calibration if config.speaker else None,
        limits=queue.limits,
        gallery=names.are_served,
        advice=ADVICE,
    )

    def answer(task: str, form: ReadingForm, records: list[Judged]) -> Judged | list[Judged]:
        for record in records:
            queue.metrics.verdicts.labels(task, record.verdict).inc()
        return records if form.channel == "each" else records[0]

    @router.post("/v1/detect", **taking(DetectForm))
    async def detect(ticket: Annotated[Ticket, admitted]) -> Detection | list[Detection]:
        """Tell whether each voice in a recording is human or synthetic."""
        form = await ticket.read(DetectForm)
        ignore = await checked(ticket, form, names, upload := form.upload(form.file))
        judge = partial(
            model.detect_many, [upload.rewound()], channel=form.channel, prior=form.prior
        )
        records = await ticket.score(lambda heard: readable(judge(ignore=ignore(), heard=heard)))
        return answer("detect", form, records)

    @router.post("/v1/verify", **taking(VerifyForm))
    async def verify(ticket: Annotated[Ticket, admitted]) -> Verification | list[Verification]:
        """Tell whether a recording is of a known person, and not of an impostor or a clone."""
        form = await ticket.read(VerifyForm)
        known, questioned = list(map(Upload, form.known)), form.upload(form.questioned)
        voices = [await SavedVoice.read(part) for part in form.voice]
        ignore = await checked(ticket, form, names, *known, questioned)
        picks = form.known_voice[0] if len(form.known_voice) == 1 else form.known_voice or None

        def judge(heard: Heard) -> list[Verification]:
            named = names.gallery.person(form.name) if form.name else []
            sources: list[Known] = [*(one.rewound() for one in known), *voices, *named]
            asked = [replace(questioned.rewound(), path=questioned.id)]
            options: Any = {"channel": form.channel, "voice": picks, "details": form.details}
            return readable(
                model.verify_many(sources, asked, ignore=ignore(), heard=heard, **options)
            )

        return answer("verify", form, await ticket.score(judge))

    @router.post("/v1/embed", **taking(EmbedForm))
    async def embed(ticket: Annotated[Ticket, admitted]) -> SavedVoice:
        """Give the speaker embedding of a recording."""
        form = await ticket.read(EmbedForm)
        ignore = await checked(ticket, form, names, upload := form.upload(form.file))
        find = partial(model.embed_many, [upload.rewound()], voice=form.voice)
        (record,) = await ticket.score(lambda heard: readable(find(ignore=ignore(), heard=heard)))
        return SavedVoice.model_validate(record, from_attributes=True)

    @router.post("/v1/link", **taking(RecordingsForm, GROUPS))
    async def link(ticket: Annotated[Ticket, admitted]) -> list[VoiceGroup]:
        """Group the voices of many recordings by who they are."""
        form = await ticket.read(RecordingsForm)
        ignore = await checked(ticket, form, names, *(uploads := list(map(form.upload, form.file))))
        inputs = [upload.rewound() for upload in uploads]
        return await ticket.score(lambda heard: model.link(inputs, ignore=ignore(), heard=heard))

    @router.post("/v1/decode", response_class=StreamingResponse, **taking(DecodeForm, WAV))
    async def decode(ticket: Annotated[Ticket, admitted]) -> StreamingResponse:
        """Give a whole recording back as 16 kHz mono, in a form that any browser plays."""
        form = await ticket.read(DecodeForm)
        await ticket.check(upload := form.upload(form.file))
        return StreamingResponse(upload.as_wav(), media_type="audio/wav")

    @router.post("/v1/report", response_class=HTMLResponse, **taking(ReportForm, PAGE))
    async def report(ticket: Annotated[Ticket, admitted]) -> HTMLResponse:
        """Make the page that `--report` writes, from a record that was saved as `record.json`."""
        form = await ticket.read(ReportForm)
        data = await form.record.read(LONGEST_RECORD_BYTES)

        def write(_: Heard) -> str:
            try:
                record = SAVED_RECORD.validate_json(data)
                trials = [record] if isinstance(record, Verification) else []
                heard = record.recordings if isinstance(record, Verification) else [record]
                digests = [*form.sha256, *[None] * len(heard)][: len(heard)]
                return pages.report(heard, digests, model, trials)
            except (ValueError, KeyError, OverflowError):
                raise UsageError(f"{form.record.filename}: not a record of this server") from None

        saving = {"Content-Disposition": 'attachment; filename="earwitness-report.html"'}
        return HTMLResponse(await ticket.score(write), headers=saving)

    @router.get("/v1/model", response_description="The description.")
    async def describe() -> Description:
        """Give the model's version, thresholds and error rates, and the server's limits."""
        return description

    return router
