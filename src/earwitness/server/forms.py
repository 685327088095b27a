"""What the API takes. Each form's `example` is the arguments of a curl command that works."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_origin

from fastapi import UploadFile
from pydantic import ConfigDict, Field, model_validator
from starlette.datastructures import FormData

from earwitness.audio.decoding import ReadOptions
from earwitness.audio.waveform import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from earwitness.errors import UsageError
from earwitness.inference.judging import EVEN_ODDS
from earwitness.server.limits import MOST_KNOWN
from earwitness.server.uploads import ENCODING, Upload
from earwitness.settings import Settings

Uploads = list[UploadFile]
Number = Annotated[int, Field(ge=1)]


class Form(Settings):
    model_config = ConfigDict(use_attribute_docstrings=True)
    example: ClassVar[str]

    @classmethod
    def of(cls, parts: FormData) -> Self:
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        values: dict[str, object] = {}
        for name in parts:
            given, kind = parts.getlist(name), kinds.get(name)
            if kind in (UploadFile, Uploads) and any(isinstance(one, str) for one in given):
                raise UsageError(f"the form: {name}: send the file itself, as -F {name}=@FILE does")
            if not (repeats := get_origin(kind) is list) and len(given) > 1:
                raise UsageError(f"the form: {name}: give only one")
            values[name] = given if repeats else given[0]
        return cls.parse(values, "the form")

    @classmethod
    def described(cls) -> dict[str, Any]:
        """For OpenAPI. FastAPI would read a form that it knew of before the queue had its say."""
        content = {ENCODING: {"schema": cls.model_json_schema()}}
        return {"requestBody": {"required": True, "content": content}, "x-curl": cls.example}


class ReadingForm(Form):
    channel: Number | Literal["each"] | None = None
    """Use this channel alone, from 1. For `detect` and `verify`, `each` gives a list with a record
    for each. Without it, all are heard."""
    start: float | None = Field(None, ge=0)
    """Judge from here on, in seconds."""
    end: float | None = Field(None, gt=0)
    """Judge up to here."""
    track: Number | None = None
    """Use this audio track alone, from 1. Without it, all are heard."""
    encoding: str | None = None
    """Of audio with no header, such as `mulaw`, `alaw` or `s16le`, if its suffix does not say."""
    rate: int | None = Field(None, ge=LOWEST_RATE_HZ, le=HIGHEST_RATE_HZ)
    """Of audio with no header, in Hz."""
    id: str | None = Field(None, min_length=1)
    """Your own name for the recording, which the answer repeats."""
    ignore: list[str] = Field([])
    """A name or tag in the gallery, whose voices are left out. Repeat the field for each."""
    ignored: Uploads = Field([], max_length=MOST_KNOWN)
    """A recording of voices to leave out, such as a menu's. Repeat the field for each."""

    def upload(self, part: UploadFile) -> Upload:
        options = ReadOptions(track=self.track, encoding=self.encoding, rate=self.rate)
        options |= ReadOptions(start=self.start, end=self.end)
        return Upload(part, self.channel, self.id, options)


class RecordingForm(ReadingForm):
    example = "-F file=@call.wav"

    file: UploadFile
    """Audio or video, in any format that FFmpeg reads."""


class OneChannelForm(RecordingForm):
    channel: Number | None = None
    """Use this channel alone, from 1. Without it, all are heard."""


class DecodeForm(OneChannelForm):
    example = "-F file=@call.wav -o heard.wav"


class EmbedForm(OneChannelForm):
    example = "-F file=@known.wav"

    voice: Number | None = None
    """Which of several voices, as `/v1/detect` numbers them."""


class DetectForm(RecordingForm):
    prior: float = Field(EVEN_ODDS, gt=0, lt=1)
    """The chance of a fake that `spoof_probability` assumes."""


class VerifyForm(ReadingForm):
    example = "-F known=@known.wav -F questioned=@call.wav"

    known: Uploads = Field([], max_length=MOST_KNOWN)
    """Recordings of one person. Repeat the field for each."""
    voice: Uploads = Field([], max_length=MOST_KNOWN)
    """Saved answers of `/v1/embed` for that person, beside `known` or in its place."""
    name: str | None = None
    """That person in the gallery, beside `known` or in its place."""
    known_voice: list[Number] = Field([])
    """Their voice as `/v1/detect` numbers it: once, or for each known recording."""
    questioned: UploadFile
    """The recording in question, to which the fields on reading apply."""
    details: bool = False
    """Fill in `recordings`."""

    @model_validator(mode="after")
    def _has_a_person(self) -> Self:
        if not (self.known or self.voice or self.name):
            raise ValueError("give known or voice, or a name")
        return self


class ReportForm(Form):
    example = "-F record=@record.json -o report.html"

    record: UploadFile
    """A saved answer of `/v1/detect`, or of `/v1/verify` with `details`."""
    sha256: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field([])
    """That answer's digests, in their order. Repeat the field for each."""


class RecordingsForm(ReadingForm):
    example = "-F file=@known.wav -F file=@call.wav"

    file: Uploads = Field(min_length=1)
    """Audio or video. Repeat the field for each recording."""
    channel: Number | None = None
    """Use this channel alone, from 1. Without it, all are heard."""


class EnrollForm(RecordingsForm):
    example = "-F name=example -F tag=customer -F file=@known.wav"

    name: str
    """The person whom all the recordings are of."""
    tag: list[str] = Field([])
    """Such as `agent` or `watchlist`. Repeat the field for each."""
    voice: Number | None = None
    """Which of several voices, as `/v1/detect` numbers them."""
    force: bool = False
    """Take speech that is short, synthetic or unlike the name's earlier recordings."""


class RemoveForm(Form):
    example = "-F name=renamed"

    name: str
    """In the gallery."""


class RenameForm(RemoveForm):
    example = "-F name=example -F new=renamed"

    new: str
    """A name that the gallery does not have."""
