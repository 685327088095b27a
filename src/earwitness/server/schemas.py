"""What the API gives, apart from the records of the commands themselves."""

import math
from typing import Literal

import numpy as np
from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, ValidationError, with_config

from earwitness.errors import UsageError
from earwitness.evaluation.calibration import Calibration
from earwitness.gallery.enrolling import Enrolment
from earwitness.gallery.gallery import Search
from earwitness.gallery.store import Enrolled
from earwitness.inference.detection import Detection, Finding, Turn, Voice, WindowScore
from earwitness.inference.embeddings import Embedding
from earwitness.inference.linking import Appearance, VoiceGroup
from earwitness.inference.matching import Match
from earwitness.inference.verification import Verification
from earwitness.server.calls import CallState
from earwitness.server.limits import Limits

DIGEST_HEADER = "Earwitness-SHA256"
LONGEST_VOICE_BYTES = 1 << 18
DOCUMENTED = ConfigDict(
    use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
)
RECORDS = (Detection, Turn, WindowScore, Voice, Finding, Verification, Match, Search, Enrolment)
# Their own comments become the API's reference.
for record in *RECORDS, Enrolled, VoiceGroup, Appearance, CallState, Limits:
    with_config(DOCUMENTED)(record)


class Answer(BaseModel):
    model_config = DOCUMENTED


class SavedVoice(Answer):
    path: str
    """The upload's name."""
    id: str
    """The request's `id`, or else the upload's name."""
    vector: list[float] | None
    """Of unit length; null if there was too little speech, or no clear voice."""
    speech_seconds: float = Field(ge=0, le=1e9)
    """Of this voice."""
    head: str
    """Names the speaker head. Vectors of different heads cannot be compared."""
    error: None
    """A recording that cannot be read is refused."""
    unclear: str | None = None
    """Why no one voice could be taken as the one meant."""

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
    """Thresholds, and the error rates measured at them; null if the model has no detector."""
    speaker: Calibration | None
    """Likewise for the speaker head."""
    limits: Limits
    """What the server takes on."""
    gallery: bool
    """Whether one is served."""
    advice: dict[str, str]
    """A sentence for each name that `reasons` may hold."""


class Done(Answer):
    status: Literal["ok"] = "ok"
    """No other answer is given."""


class Refusal(Answer):
    error: str
    """The cause, in words for the user."""
