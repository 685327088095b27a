"""Who speaks when, in NIST's Rich Transcription Time Marked format."""

import re
from collections.abc import Iterable, Iterator

from earwitness.corpora.submissions import challenge_id
from earwitness.inference.detection import Detection
from earwitness.tables.text import printable


def rttm_lines(records: Iterable[Detection]) -> Iterator[str]:
    """A recording goes by its file's stem, or by its whole id if another has taken that."""
    owners: dict[str, str] = {}
    for record in records:
        stem = challenge_id(record.id)
        name = stem if owners.setdefault(stem, record.id) == record.id else record.id
        name = printable(re.sub(r"\s", "_", name))
        turns = [(turn, voice) for voice in record.voices for turn in voice.turns]
        for turn, voice in sorted(turns, key=lambda one: one[0].start):
            span = f"{turn.start:.3f} {turn.end - turn.start:.3f}"
            who = f"voice{voice.voice}" + (f"_channel{record.channel}" if record.channel else "")
            yield f"SPEAKER {name} 1 {span} <NA> <NA> {who} <NA> <NA>\n"
