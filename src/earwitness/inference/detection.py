"""The record that `detect` gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

Verdict = Literal["bonafide", "spoof", "uncertain", "no_speech", "error"]
DECIMALS = 6


@dataclass(frozen=True)
class Turn:
    start: float
    """In seconds, as a player shows them."""
    end: float
    """Likewise."""


@dataclass(frozen=True)
class WindowScore:
    start: float
    """In seconds, as a player shows them."""
    end: float
    """Pauses before it may have been left out."""
    score: float
    """Of this window alone."""
    track: int = 1
    """From 1."""
    channel: int | None = None
    """From 1; `None` when the channels were mixed."""


@dataclass(frozen=True, kw_only=True)
class Voice:
    voice: int
    """From 1, in the order in which they first speak."""
    verdict: Verdict
    """From all of its speech. It is never `bonafide` if a finding lies in that."""
    score: float | None
    """As for a whole recording; `None` if the voice never had a window to itself."""
    speech_seconds: float
    """How much it says."""
    turns: tuple[Turn, ...]
    """When it speaks."""
    track: int = 1
    """From 1."""
    channel: int | None = None
    """From 1; `None` when the channels were mixed."""
    ignored: bool = False
    """It is one of the known voices that were to be left out of the recording's verdict."""
    reasons: tuple[str, ...] = ()
    """What weakened the evidence for this voice."""


@dataclass(frozen=True)
class Finding:
    start: float
    """In seconds, as a player shows them."""
    end: float
    """Likewise."""
    score: float
    """Allowing for how many stretches the recording has."""
    verdict: Verdict
    """`spoof`, or `uncertain` for a stretch that only deserves a listen."""
    voice: int
    """The voice that it is, or lies in."""


@dataclass(frozen=True, kw_only=True)
class Detection:
    path: str
    """As it was given."""
    id: str
    """A manifest's id for the clip; otherwise the path."""
    channel: int | None = None
    """From 1; `None` when the channels were mixed."""
    verdict: Verdict
    """`spoof` if a voice or a stretch is, and `bonafide` if every voice is."""
    score: float | None = None
    """The natural-log likelihood ratio of human to synthetic; `None` when nothing was scored."""
    spoof_probability: float | None = None
    """Given only beside `bonafide` and `spoof`."""
    prior: float
    """The chance of a fake, before listening, that `spoof_probability` assumes."""
    seconds: float
    """The length that a player shows."""
    speech_seconds: float = 0
    """How much of the recording, or of its `track`, the windows hold."""
    truncated: bool = False
    """The file ends early, and was scored as far as it goes."""
    damaged_packets: int = 0
    """Stretches that could not be decoded, and were left out."""
    model: str
    """Its name, and a digest of its weights and calibration."""
    windows: tuple[WindowScore, ...] = ()
    """What the encoder heard at a time. A window may hold several voices."""
    error: str | None = None
    """Why the recording could not be read."""
    track: int | None = None
    """The audio track that `score` is of, from 1: the chosen one, or else the least human."""
    tracks: int = 0
    """How many audio tracks the file has."""
    unheard: str | None = None
    """What the file holds that could not be heard. The verdict is then never `bonafide`."""
    voices: tuple[Voice, ...] = ()
    """Who speaks when, each with a verdict."""
    findings: tuple[Finding, ...] = ()
    """The stretches that sound synthetic, in order of time."""
    reasons: tuple[str, ...] = ()
    """Names of what weakened the evidence."""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """From its JSON."""
        voices = (
            Voice(**v | {"turns": _each(Turn, v["turns"]), "reasons": tuple(v["reasons"])})
            for v in fields["voices"]
        )
        nested = {
            "windows": _each(WindowScore, fields["windows"]),
            "voices": tuple(voices),
            "findings": _each(Finding, fields["findings"]),
            "reasons": tuple(fields["reasons"]),
        }
        return cls(**{**fields, **nested})


Span: TypeAlias = Turn | WindowScore | Finding


def _each(kind: type, listed: Any) -> tuple[Any, ...]:
    return tuple(kind(**fields) for fields in listed)
