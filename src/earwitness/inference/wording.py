"""Records in plain sentences, for a terminal and a report alike."""

from collections.abc import Iterator, Sequence

from earwitness.inference.detection import Detection, Span
from earwitness.inference.reasons import ADVICE
from earwitness.inference.verification import Verification

CAUTION = "A verdict is evidence, not proof."
TITLES = {
    "bonafide": "Probably a human voice",
    "spoof": "Probably a synthetic voice",
    "uncertain": "Cannot tell",
    "no_speech": "Too little speech",
    "error": "Could not be read",
    "same_speaker": "Probably the same person",
    "different_speaker": "Probably a different person",
}
TIMES_SHOWN = 4


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def times(turns: Sequence[Span], most: int = TIMES_SHOWN) -> str:
    shown = ", ".join(f"{clock(turn.start)}-{clock(turn.end)}" for turn in turns[:most])
    return shown + (f" and {len(turns) - most} more" if len(turns) > most else "")


def about_detection(record: Detection) -> Iterator[str]:
    """What the verdict rests on, and what would make it surer."""
    judged, several = [v for v in record.voices if not v.ignored], len(record.voices) > 1
    if record.voices and not judged:
        yield "Every voice is one of those that were to be ignored."
    for voice in judged:
        own = [one for one in record.findings if one.voice == voice.voice]
        within = f", within voice {voice.voice}" * several
        if voice.verdict == "spoof":
            yield from [f"Voice {voice.voice} sounds synthetic: {times(voice.turns)}."] * several
        elif sure := [one for one in own if one.verdict == "spoof"]:
            yield f"The speech at {times(sure)} sounds synthetic{within}."
        if unsure := [one for one in own if one.verdict != "spoof"]:
            yield f"Listen to {times(unsure)}{within}: it may be synthetic."
    if record.truncated:
        yield "The file is cut short, and was judged as far as it goes."
    if record.unheard:
        yield f"Part of the file could not be heard, so it cannot pass as human: {record.unheard}."
    if record.verdict == "uncertain":
        yield from (ADVICE[name] for name in record.reasons)
        if not (record.reasons or record.findings or record.unheard):
            yield "Nothing in the sound explains it: some people and generators score alike."


def about_verification(record: Verification) -> Iterator[str]:
    if record.known_unclear:
        yield f"Nothing was compared. {record.known_unclear}."
    if record.known_synthetic:
        yield f"The known voice itself sounds synthetic in {record.known_synthetic}."
    if record.imitated:
        yield f"A synthetic voice imitates {record.known}."
    elif record.recording_verdict == "spoof" and record.voice_verdict != "spoof":
        yield "Another voice in the recording sounds synthetic."
    if record.voice and record.turns and not record.known_unclear:
        yield f"Voice {record.voice} ({record.voice_verdict}) is closest: {times(record.turns)}."
    if record.verdict == "uncertain" and not (record.known_unclear or record.left_out):
        yield from (ADVICE[name] for name in record.reasons)
