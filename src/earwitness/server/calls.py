"""The state of current and recent live calls, for senders that read no replies."""

import time
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from earwitness.inference.detection import Detection, Finding, Verdict, Voice
from earwitness.inference.live import Event
from earwitness.inference.matching import Match
from earwitness.inference.verification import Verification

RECENT_CALLS, RECENT_SECONDS = 256, 3600


@dataclass(kw_only=True)
class CallState:
    id: str
    """The stream's `id`, Twilio's call SID, or else a random one."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the stream began."""
    state: Literal["live", "ended"] = "live"
    """Once it has ended, the verdicts are those of the whole record."""
    seconds: float = 0
    """Of audio so far."""
    verdict: Verdict = "no_speech"
    """The running one, or the record's."""
    flagged_at: float | None = None
    """When in the call the verdict was first `spoof`."""
    voices: tuple[Voice, ...] = ()
    """Twilio's inbound audio is track 1, and its outbound audio track 2."""
    findings: tuple[Finding, ...] = ()
    """The stretches that sound synthetic."""
    reasons: tuple[str, ...] = ()
    """Names of what weakened the evidence."""
    claim: Verification | None = None
    """Whether a voice is that of the claimed name."""
    matches: tuple[Match, ...] = ()
    """In the gallery, if it was to be searched."""
    error: str | None = None
    """Why the server ended the stream."""

    def update(self, news: Event | Detection) -> None:
        self.verdict, self.voices = news.verdict, news.voices
        self.findings, self.reasons = news.findings, news.reasons
        if isinstance(news, Event):
            self.flagged_at, self.claim, self.matches = news.flagged_at, news.claim, news.matches
        elif news.verdict == "spoof":
            self.flagged_at = self.flagged_at or news.seconds


class Calls:
    def __init__(self) -> None:
        self._live: list[CallState] = []
        self._ended: deque[tuple[float, CallState]] = deque(maxlen=RECENT_CALLS)

    def begin(self, name: str) -> CallState:
        self._live.append(call := CallState(id=name))
        return call

    def end(self, call: CallState) -> None:
        call.state, self._live = "ended", [one for one in self._live if one is not call]
        self._ended.append((time.monotonic(), call))

    def listed(self) -> list[CallState]:
        """The newest first."""
        while self._ended and self._ended[0][0] < time.monotonic() - RECENT_SECONDS:
            self._ended.popleft()
        every = [*self._live, *(call for _, call in self._ended)]
        return sorted(every, key=lambda call: call.started, reverse=True)
