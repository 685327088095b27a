"""The object that enrols and searches named voices."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Unpack

from earwitness.audio.decoding import ReadOptions, Source
from earwitness.errors import AudioError, UsageError
from earwitness.gallery.enrolling import Applicant, Enrolment, applicants_in, objection_to
from earwitness.gallery.index import Index
from earwitness.gallery.store import Store, tidy
from earwitness.gallery.triage import AGENT, WATCHLIST, Call, calls_in, worklist
from earwitness.inference.detection import DECIMALS, Verdict
from earwitness.inference.embeddings import Embedding
from earwitness.inference.engine import Heard
from earwitness.inference.inputs import Channels, Input, by_channel, single
from earwitness.inference.judging import Hearing
from earwitness.inference.known import KnownSample, person_in
from earwitness.inference.matching import Match
from earwitness.inference.model import Knowns, Model, load


@dataclass(frozen=True, kw_only=True)
class Search:
    path: str
    """As it was given."""
    id: str
    """A manifest's id for the recording; otherwise the path."""
    matches: tuple[Match, ...] = ()
    """Best first. A name is here only if it is past the threshold for a gallery of this size."""
    verdict: Verdict
    """Of the recording, as `detect` gives it."""
    voices: int = 0
    """How many were searched for."""
    model: str
    """Its name, and a digest of its weights and calibration."""
    error: str | None = None
    """Why the recording could not be read."""


class Gallery(Store):
    """A file of named voices, which the first enrolment makes."""

    def __init__(self, path: str | Path, model: Model | None = None) -> None:
        super().__init__(path)
        self.model = model = model or load()
        if model.speaker.calibration.accept_above is None:
            raise UsageError(f"{model.version}: has no speaker threshold; calibrate it first")
        self._head = model.stored.speaker_head
        if self.path.exists() and self.path.stat().st_size:
            self.require_head(self._head, model.version)
        self._index = Index(self, model.comparer)

    def open(self) -> None:
        """Make the file now, if it is absent."""
        self.create(self._head, self.model.version)
        self.require_head(self._head, self.model.version)

    def enroll(
        self,
        name: str,
        recordings: Knowns,
        *,
        tags: Iterable[str] = (),
        voice: int | None = None,
        force: bool = False,
        ignore: Knowns = (),
        channel: int | None = None,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Enrolment:
        """Add one person's recordings or embeddings to a name. The record says if it was refused.

        `voice` picks theirs among several. `force` takes short, synthetic or mismatched speech.
        """
        saved, audio = self.model.sort_known(recordings)
        inputs = list(by_channel(audio, channel, **options))
        labels = [tidy(tag) for tag in ([tags] if isinstance(tags, str) else tags)]
        one = Applicant(tidy(name), labels, inputs, [voice] * len(inputs), saved)
        return next(self._enroll([one], force, ignore, heard))

    def enroll_many(
        self,
        manifest: str | Path,
        *,
        tags: Iterable[str] = (),
        force: bool = False,
        ignore: Knowns = (),
        channel: int | None = None,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Enrolment]:
        """Everybody in a manifest. Each is on the disk when their record comes."""
        people = applicants_in(manifest, list(map(tidy, tags)))
        for one in people:
            one.inputs = list(by_channel(one.inputs, channel, **options))
        return self._enroll(people, force, ignore, heard)

    def search(
        self, audio: Source, *, ignore: Knowns = (), **options: Unpack[ReadOptions]
    ) -> Search:
        """Who of the gallery speaks in a recording. Raises `AudioError` if it cannot be read."""
        (record,) = self.search_many([single(audio)], ignore=ignore, **options)
        if record.error:
            raise AudioError(record.error)
        return record

    def search_many(
        self,
        inputs: Iterable[Source | Input],
        *,
        ignore: Knowns = (),
        channel: Channels = None,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Search]:
        self.require_head(self._head, self.model.version)
        found = self.model.hear_many(inputs, ignore=ignore, channel=channel, heard=heard, **options)
        return map(self.searched, found)

    def triage(
        self, calls: str | Path, *, ignore: Knowns | None = None, watchlist: str = WATCHLIST
    ) -> list[Call]:
        """Rank the calls of a manifest or folder. By default, the tag `agent` is ignored."""
        inputs, claims = calls_in(calls)
        hearings = self.model.hear_many(
            inputs, ignore=self.voices(AGENT) if ignore is None else ignore
        )
        return worklist(self, hearings, claims, watchlist)

    def searched(self, hearing: Hearing) -> Search:
        record = hearing.detection
        return Search(
            path=record.path,
            id=record.id,
            matches=self.matches(hearing),
            verdict=record.verdict,
            voices=len(hearing.speaking()),
            model=record.model,
            error=record.error,
        )

    def matches(self, hearing: Hearing) -> tuple[Match, ...]:
        voices = hearing.speaking()
        found = [
            Match(
                name=name,
                score=round(score, DECIMALS),
                voice=voice.voice,
                verdict=(verdict := hearing.verdict_on(voice)),
                clone=verdict == "spoof",
                tags=tags,
                turns=voice.turns,
            )
            for voice, embedding in voices
            for name, score, tags in self.nearest(embedding, len(voices))
        ]
        return tuple(sorted(found, key=lambda match: -match.score))

    def nearest(self, voice: Embedding, among: int = 1) -> list[tuple[str, float, tuple[str, ...]]]:
        """The name, score and tags of each match, for one of `among` voices that are sought."""
        (voice,) = self.model.voices_in(voice)  # which refuses another head's
        return list(self._index.search(voice, among))

    def _enroll(
        self, people: Sequence[Applicant], force: bool, ignore: Knowns, heard: Heard
    ) -> Iterator[Enrolment]:
        self.open()
        inputs = (item for one in people for item in one.inputs)
        hearings = self.model.hear_many(inputs, ignore=ignore, heard=heard)
        for one in people:
            own = list(islice(hearings, len(one.inputs)))
            try:
                samples = list(map(KnownSample.heard, own, one.picks))
            except UsageError as error:
                yield Enrolment(name=one.name, refused="unclear", error=str(error))
                continue
            yield self._admit(
                one, [*map(KnownSample.saved, self.model.voices_in(one.saved)), *samples], force
            )

    def _admit(self, one: Applicant, samples: Sequence[KnownSample], force: bool) -> Enrolment:
        compare, record = self.model.comparer, Enrolment(name=one.name)
        trusting = force and all(len(sample.voices) <= 1 for sample in samples)
        person = person_in(one.name, samples, self._head, None if trusting else compare)
        earlier = self.recordings(one.name)
        if objection := objection_to(person, samples, earlier, compare, force=force):
            return replace(record, refused=objection.cause, error=objection.why)
        others = [name for name, *_ in self.nearest(person.embedding) if name != one.name]
        self.add([(one.name, [sample.voices[number] for sample, number in person.used], one.tags)])
        used = dict.fromkeys(sample for sample, _ in person.used)
        return replace(
            record,
            added=tuple(sample.path for sample in used),
            speech_seconds=person.embedding.speech_seconds,
            also_named=tuple(others),
            left_out=tuple(sample.path for sample in samples if sample not in used),
        )
