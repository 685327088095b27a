"""What the API takes and gives, apart from the records of `detect` and `verify` themselves."""

from typing import Annotated, Any, Literal, Self

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, with_config
from starlette.datastructures import FormData

from earwitness.errors import UsageError
from earwitness.evaluation.calibration import Calibration
from earwitness.inference.detection import Detection
from earwitness.inference.model import EVEN_ODDS
from earwitness.inference.verification import Verification
from earwitness.server.limits import MOST_KNOWN, Limits
from earwitness.server.uploads import ENCODING
from earwitness.settings import Settings

DIGEST_HEADER = "Earwitness-SHA256"
DOCUMENTED = ConfigDict(
    use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
)
for record in Detection, Verification, Limits:  # their own comments become the API's reference
    with_config(DOCUMENTED)(record)

Uploads = list[UploadFile]
Channel = Annotated[int | None, Field(ge=1)]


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


class RecordingForm(Form):
    file: UploadFile
    """Audio or video, in any format that FFmpeg reads."""
    channel: Channel = None
    """Use this channel alone, from 1. Without it, the channels are mixed."""


class DetectForm(RecordingForm):
    prior: float = Field(EVEN_ODDS, gt=0, lt=1)
    """The chance of a fake that `spoof_probability` assumes."""


class VerifyForm(Form):
    known: Uploads = Field(max_length=MOST_KNOWN)
    """Recordings of one person. Repeat the field for each."""
    questioned: UploadFile
    """The recording in question."""
    channel: Channel = None
    """Of the questioned recording, from 1. Without it, the channels are mixed."""


class Answer(BaseModel):
    model_config = DOCUMENTED


class Voice(Answer):
    path: str
    id: str
    vector: list[float] | None
    """Of unit length; null if there was too little speech."""
    speech_seconds: float
    head: str
    """Names the speaker head. Vectors of different heads cannot be compared."""
    error: None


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
