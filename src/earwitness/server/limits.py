"""What the server takes on."""

from dataclasses import dataclass

SLOWEST_BYTES_PER_SECOND = 16_000
# Denser audio costs more to decode, so it counts as longer. This is eight channels at 48 kHz.
DENSEST_SAMPLES_PER_SECOND = 384_000
MOST_KNOWN, MOST_FILES = 10, 200
LARGEST_MESSAGE_BYTES = 1 << 22
FASTEST_STREAM, STREAM_BURST_SECONDS = 20, 60  # times real time, once so much has been sent


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 100_000_000
    """Of one request's body."""
    audio_seconds: float = 1800
    """Of all the recordings in one request, as decoded."""
    queue: int = 64
    """Requests that are arriving, waiting or being scored at one time."""
    stall_seconds: float = 20
    """How long a client may send nothing, or leave its answer unread."""

    streams: int = 64
    """Live calls at one time."""
    client_share: float = 0.75
    """Of the queue, and of the live calls, that one address may hold."""
    stream_seconds: float = 7200
    """Of one live call."""
    silence_seconds: float = 600
    """How long a live call may go on without speech."""

    @property
    def decoding_seconds(self) -> float:
        """Of CPU time for one file. Millions of tiny packets can make a short one slow."""
        return max(30, self.audio_seconds / 60)
