"""Twilio's Media Streams messages, as its page "Media Streams - WebSocket Messages" has them."""

from typing import Literal

from pydantic import Base64Bytes, BaseModel, Field

RATE_HZ = 8000
TRACKS = {"inbound": 1, "outbound": 2}
SILENCE = b"\xff"  # in mu-law
GAP_SECONDS = 0.25  # timestamps waver by less


class MediaFormat(BaseModel):
    encoding: Literal["audio/x-mulaw"] = "audio/x-mulaw"
    rate: Literal[8000] = Field(8000, alias="sampleRate")
    channels: Literal[1] = 1


class Start(BaseModel):
    call: str = Field(alias="callSid", max_length=200)
    parameters: dict[str, str] = Field({}, alias="customParameters")
    form: MediaFormat = Field(MediaFormat(), alias="mediaFormat")


class Media(BaseModel):
    track: Literal["inbound", "outbound"] = "inbound"
    timestamp: int = Field(0, ge=0)
    """Milliseconds from the start of the stream."""
    payload: Base64Bytes

    def missing_bytes(self, received: int) -> int:
        """How much of its track was not sent before this, as when that side is silent."""
        missing = self.timestamp * RATE_HZ // 1000 - received
        return missing if missing > GAP_SECONDS * RATE_HZ else 0


class Message(BaseModel):
    """Also this server's own `{"event": "end"}`."""

    event: str
    start: Start | None = None
    media: Media | None = None
