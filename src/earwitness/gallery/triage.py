"""Turns a day's calls into a list that says which to listen to first, and where."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from earwitness.errors import UsageError
from earwitness.inference.detection import Turn, Verdict
from earwitness.inference.embeddings import Embedding
from earwitness.inference.inputs import MANIFEST_SUFFIXES, Input, expand
from earwitness.inference.judging import Hearing
from earwitness.inference.known import KnownSample
from earwitness.inference.linking import grouped
from earwitness.inference.matching import Searchable
from earwitness.inference.model import Model
from earwitness.inference.verification import verifications
from earwitness.tables.vocabulary import format_suffix

WATCHLIST, AGENT = "watchlist", "agent"
CLAIM_COLUMNS = ("claimed", "claimed_name", "claim", "name", "speaker")
URGENCY = {
    "synthetic_caller": 16,
    "watchlist_match": 16,
    "not_the_claimed_person": 8,
    "repeat_caller": 4,
    "doubtful_stretch": 2,
    "unreadable": 2,
    "claim_not_confirmed": 1,
}
CALLS_NAMED = 3


@dataclass(frozen=True)
class Flag:
    kind: str
    why: str
    turns: tuple[Turn, ...] = ()
    """Where to listen."""


@dataclass(frozen=True, kw_only=True)
class Call:
    rank: int = 0
    path: str
    id: str
    claimed: str | None
    verdict: Verdict
    score: float | None
    flags: tuple[Flag, ...]
    model: str
    error: str | None


class NamedVoices(Searchable, Protocol):
    model: Model

    def recordings(self, name: str) -> list[Embedding]: ...


def calls_in(source: str | Path) -> tuple[list[Input], list[str | None]]:
    """The recordings of a manifest or a folder, and the name that each caller claims."""
    if format_suffix(Path(source)) not in MANIFEST_SUFFIXES:
        return (inputs := list(expand([source]))), [None] * len(inputs)
    from earwitness.corpora.manifest import read_manifest  # Arrow is slow to import

    clips = read_manifest(source, labels=False)
    column = next((name for name in CLAIM_COLUMNS if name in clips[0].columns), "")
    inputs = [Input(clip.source, str(clip.path), clip.id) for clip in clips]
    return inputs, [clip.columns.get(column) or None for clip in clips]


def worklist(
    gallery: NamedVoices,
    hearings: Iterable[Hearing],
    claims: Sequence[str | None],
    watchlist: str = WATCHLIST,
) -> list[Call]:
    """Every call, the most urgent first. `watchlist` is a tag."""
    heard = [replace(hearing, outline=None) for hearing in hearings]
    repeats, calls = _repeats(gallery, heard, claims), []
    for hearing, claimed, repeated in zip(heard, claims, repeats, strict=True):
        record = hearing.detection
        flags = [*_own_flags(gallery, hearing, watchlist), *repeated]
        flags += _claim_flags(gallery, hearing, claimed) if claimed and not record.error else ()
        calls.append(
            Call(
                path=record.path,
                id=record.id,
                claimed=claimed,
                verdict=record.verdict,
                score=record.score,
                flags=tuple(sorted(flags, key=lambda flag: -URGENCY[flag.kind])),
                model=record.model,
                error=record.error,
            )
        )
    calls.sort(
        key=lambda c: (-sum(map(URGENCY.__getitem__, {f.kind for f in c.flags})), c.score or 0)
    )
    return [replace(call, rank=rank) for rank, call in enumerate(calls, 1)]


def _own_flags(gallery: NamedVoices, hearing: Hearing, watchlist: str) -> Iterator[Flag]:
    record, matches = hearing.detection, gallery.matches(hearing)
    if record.error:
        yield Flag("unreadable", record.error)
    for voice in sorted({finding.voice for finding in record.findings}):
        own = [one for one in record.findings if one.voice == voice]
        if sure := tuple(Turn(one.start, one.end) for one in own if one.verdict == "spoof"):
            cloned = "".join(f", and imitates {m.name}" for m in matches if m.voice == voice)
            yield Flag("synthetic_caller", f"voice {voice} sounds synthetic{cloned}", sure)
        else:
            turns = tuple(Turn(one.start, one.end) for one in own)
            yield Flag("doubtful_stretch", f"part of voice {voice} may be synthetic", turns)
    for match in matches:
        if watchlist in match.tags:
            why = f"voice {match.voice} matches {match.name} (score {match.score:+.1f})"
            yield Flag("watchlist_match", why, match.turns)


def _claim_flags(gallery: NamedVoices, hearing: Hearing, claimed: str) -> Iterator[Flag]:
    try:
        known = {claimed: list(map(KnownSample.saved, gallery.recordings(claimed)))}
    except UsageError:  # no name is spelt so
        known = {claimed: []}
    if not known[claimed]:
        yield Flag("claim_not_confirmed", f"{claimed} is not in the gallery")
        return
    compare = gallery.model.comparer
    (trial,) = verifications(known, [("", hearing)], [(claimed, 0)], compare, live=True)
    score = trial.speaker_score
    decision = "uncertain" if score is None else compare.speaker.calibration.decide(score)
    figure = "" if score is None else f" (score {score:+.1f})"
    if decision == "reject":
        yield Flag("not_the_claimed_person", f"no voice matches {claimed}{figure}", trial.turns)
    elif decision == "uncertain":
        yield Flag("claim_not_confirmed", f"it may or may not be {claimed}{figure}", trial.turns)


def _repeats(
    gallery: NamedVoices, hearings: Sequence[Hearing], claims: Sequence[str | None]
) -> list[list[Flag]]:
    voices = [(n, *one) for n, hearing in enumerate(hearings) for one in hearing.speaking()]
    flags: list[list[Flag]] = [[] for _ in hearings]
    for group in grouped([embedding for *_, embedding in voices], gallery.model.comparer):
        calls = list(dict.fromkeys(voices[index][0] for index in group))
        names = list(dict.fromkeys(filter(None, (claims[call] for call in calls))))
        for call, voice, _ in (voices[index] for index in group if len(calls) > 1):
            others = [hearings[n].detection.id for n in calls[: CALLS_NAMED + 1] if n != call]
            more = len(calls) - 1 - len(others := others[:CALLS_NAMED])
            why = f"voice {voice.voice} is also in {', '.join(others)}"
            why += f" and {more} more" * bool(more)
            why += f", under {len(names)} names in all" * (len(names) > 1)
            flags[call].append(Flag("repeat_caller", why, voice.turns))
    return flags
