"""What the API takes and gives, apart from the records of `detect` and `verify` themselves."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator, with_config
from starlette.datastructures import FormData

from earwitness.audio.decoding import ReadOptions
from earwitness.audio.waveform import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from earwitness.errors import UsageError
from earwitness.evaluation.calibration import Calibration
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.model import EVEN_ODDS
from earwitness.inference.verification import Verification
from earwitness.server.limits import MOST_KNOWN, Limits
from earwitness.server.uploads import ENCODING, Upload
from earwitness.settings import Settings

DIGEST_HEADER = "Earwitness-SHA256"
LONGEST_VOICE_BYTES = 1 << 18
DOCUMENTED = ConfigDict(
    use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
)
for record in Detection, Verification, Limits:  # their own comments become the API's reference
    with_config(DOCUMENTED)(record)

Uploads = list[UploadFile]
Number = Annotated[int, Field(ge=1)]


class Form(Settings):
    model_config = ConfigDict(use_attribute_docstrings=True)

    @classmethod
    def of(cls, parts: FormData) -> Self:
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        values: dict[str, object] = {}
        for name in parts:
            given, kind = parts.getlist(name), kinds.get(name)
            if kind in (UploadFile, Uploads) and any(isinstance(one, str) for one in given):
                raise UsageError(f"the form: {name}: send the file itself, as -F {name}=@FILE does")
            if kind != Uploads and len(given) > 1:
                raise UsageError(f"the form: {name}: give only one")
            values[name] = given if kind == Uploads else given[0]
        return cls.parse(values, "the form")

    @classmethod
    def described(cls) -> dict[str, Any]:
        """For OpenAPI. FastAPI would read a form that it knew of before the queue had its say."""
        content = {ENCODING: {"schema": cls.model_json_schema()}}
        return {"requestBody": {"required": True, "content": content}}


class ReadingForm(Form):
    channel: Number | Literal["each"] | None = None
    """Use this channel alone, from 1. For `detect` and `verify`, `each` gives a list with a record
    for each. Without it, the channels are mixed."""
    track: Number | None = None
    """Use this audio track alone, from 1. Without it, all are heard."""
    encoding: str | None = None
    """Of audio with no header, such as `mulaw`, `alaw` or `s16le`, if its suffix does not say."""
    rate: int | None = Field(None, ge=LOWEST_RATE_HZ, le=HIGHEST_RATE_HZ)
    """Of audio with no header, in Hz."""
    id: str | None = Field(None, min_length=1)
    """Your own name for the recording, which the answer repeats."""

    def upload(self, part: UploadFile) -> Upload:
        options = ReadOptions(track=self.track, encoding=self.encoding, rate=self.rate)
        return Upload(part, self.channel, self.id, options)


class RecordingForm(ReadingForm):
    file: UploadFile
    """Audio or video, in any format that FFmpeg reads."""


class OneChannelForm(RecordingForm):
    channel: Number | None = None
    """Use this channel alone, from 1. Without it, the channels are mixed."""


class DetectForm(RecordingForm):
    prior: float = Field(EVEN_ODDS, gt=0, lt=1)
    """The chance of a fake that `spoof_probability` assumes."""


class VerifyForm(ReadingForm):
    known: Uploads = Field([], max_length=MOST_KNOWN)
    """Recordings of one person. Repeat the field for each."""
    voice: Uploads = Field([], max_length=MOST_KNOWN)
    """Saved answers of `/v1/embed` for that person, beside `known` or in its place."""
    questioned: UploadFile
    """The recording in question, to which `channel`, `track`, `encoding`, `rate` and `id` apply."""

    @model_validator(mode="after")
    def _has_a_person(self) -> Self:
        if not self.known and not self.voice:
            raise ValueError("give known or voice")
        return self


class Answer(BaseModel):
    model_config = DOCUMENTED


class Voice(Answer):
    path: str
    id: str
    vector: list[float] | None
    """Of unit length; null if there was too little speech."""
    speech_seconds: float = Field(ge=0, le=1e9)
    head: str
    """Names the speaker head. Vectors of different heads cannot be compared."""
    error: None

    @classmethod
    async def read(cls, part: UploadFile) -> Embedding:
        """From an answer that a client saved and sent back."""
        name = part.filename or "voice"
        fault = UsageError(f"{name}: not an answer of /v1/embed")
        try:
            saved = cls.model_validate_json(await part.read(LONGEST_VOICE_BYTES))
        except ValidationError:
            raise fault from None
        vector = None
        if saved.vector is not None:
            if not saved.speech_seconds or not 0.99 < math.hypot(*saved.vector) < 1.01:
                raise fault
            vector = np.array(saved.vector, np.float32)
        return Embedding(
            path=name, id=name, vector=vector, speech_seconds=saved.speech_seconds, head=saved.head
        )


class Description(Answer):
    model: str
    """Its name and digest, as in records."""
    version: str
    """Of earwitness."""
    detector: Calibration | None
    speaker: Calibration | None
    """Thresholds, and the error rates measured at them; null if the model lacks that half."""
    limits: Limits


class Health(Answer):
    status: Literal["ok"] = "ok"


class Refusal(Answer):
    error: str
    """The cause, in words for the user."""
