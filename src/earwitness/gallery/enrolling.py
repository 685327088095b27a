"""What may be enrolled under a name, and the record that says what was."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from earwitness.errors import TableError, UsageError
from earwitness.gallery.store import tidy
from earwitness.inference.comparing import Comparer
from earwitness.inference.embeddings import Embedding
from earwitness.inference.inputs import Input
from earwitness.inference.known import KnownSample, Person, pooled
from earwitness.inference.reasons import ENOUGH_SECONDS

Cause = Literal["unreadable", "too_short", "unclear", "synthetic", "mismatch"]
INSIST = "force enrols it all the same"


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    name: str
    """As the gallery spells it."""
    added: tuple[str, ...] = ()
    """The recordings that are now safely under the name."""
    speech_seconds: float = 0
    """Of those."""
    refused: Cause | None = None
    """If this is set, nothing was added."""
    error: str | None = None
    """The cause in words, with the way to insist."""
    also_named: tuple[str, ...] = ()
    """Other names in the gallery that have this voice."""
    left_out: tuple[str, ...] = ()
    """Recordings that have no speech of this person."""


@dataclass
class Applicant:
    name: str
    tags: list[str] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    picks: list[int | None] = field(default_factory=list)
    saved: list[Embedding] = field(default_factory=list)


class Objection(NamedTuple):
    cause: Cause
    why: str


def objection_to(
    person: Person,
    samples: Sequence[KnownSample],
    earlier: Sequence[Embedding],
    compare: Comparer,
    *,
    force: bool,
) -> Objection | None:
    voice, files = person.embedding, ", ".join(sample.path for sample in samples)
    if voice.error:
        return Objection("unreadable", voice.error)
    if voice.unclear:
        alone = all(len(sample.voices) <= 1 for sample in samples)
        return Objection("unclear", voice.unclear + f"; {INSIST}" * alone)
    if voice.vector is None:
        return Objection("too_short", f"{files}: too little speech to know a voice by")
    if force:
        return None
    if voice.speech_seconds < ENOUGH_SECONDS:
        has = f"{voice.speech_seconds:.1f} s of speech, under the {ENOUGH_SECONDS} s needed"
        return Objection("too_short", f"{files}: {has}; {INSIST}")
    if person.synthetic:
        return Objection("synthetic", f"{', '.join(person.synthetic)}: sounds synthetic; {INSIST}")
    if earlier and (score := compare([voice, pooled(earlier)], [0, 1])[0]) < 0:
        unlike = f"does not sound like the earlier recordings of {voice.path} (score {score:+.1f})"
        return Objection("mismatch", f"{files}: {unlike}; {INSIST}")
    return None


def applicants_in(manifest: str | Path, tags: Sequence[str]) -> list[Applicant]:
    """From the columns `name` or `speaker`, and if they are there `tags` and `voice`."""
    from earwitness.corpora.manifest import read_manifest  # Arrow is slow to import

    found: dict[str, Applicant] = defaultdict(lambda: Applicant("", list(tags)))
    for clip in read_manifest(manifest, labels=False):
        row = clip.columns
        pick = row.get("voice", "").removesuffix(".0")  # as a column with gaps is often saved
        if not (name := row.get("name") or clip.speaker):
            raise TableError(f"{manifest}: {clip.listed} has no value in a name or speaker column")
        if pick and not (pick.isdecimal() and int(pick)):
            raise TableError(f"{manifest}: the voice of {clip.listed} is no number from 1: {pick}")
        listed = (row.get("tags") or row.get("tag", "")).replace(",", ";").split(";")
        try:
            applicant = found[name := tidy(name)]
            applicant.tags += [tidy(tag) for tag in listed if tag.strip()]
        except UsageError as error:
            raise TableError(f"{manifest}: {error}") from None
        applicant.name = name
        applicant.inputs.append(Input(clip.source, str(clip.path), clip.id))
        applicant.picks.append(int(pick) if pick else None)
    return list(found.values())
