"""The object that `earwitness.load` gives."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from earwitness.audio.decoding import ReadOptions, Source, name_of
from earwitness.errors import AudioError, ModelError, UsageError
from earwitness.hardware import device_name
from earwitness.inference.comparing import Comparer
from earwitness.inference.detection import Detection, WindowScore
from earwitness.inference.embeddings import Embedding, holds_embeddings, read_embeddings
from earwitness.inference.engine import Heard, analyse
from earwitness.inference.inputs import Channels, Input, by_channel, expand, single
from earwitness.inference.judging import EVEN_ODDS, Hearing, Judge
from earwitness.inference.known import KnownSample, person_in
from earwitness.inference.linking import VoiceGroup, link
from earwitness.inference.live import Event, Listener, OnEvent
from earwitness.inference.matching import Searchable, is_among
from earwitness.inference.opening import Passes
from earwitness.inference.stream import Stream
from earwitness.inference.trial_list import TrialList, with_channel
from earwitness.inference.verification import Verification, verifications
from earwitness.models.config import DetectorConfig, SpeakerConfig
from earwitness.models.folder import StoredModel, default_model, read_model
from earwitness.runtime.passes import SPEAKER
from earwitness.tables.vocabulary import KNOWN_SEPARATOR

log = logging.getLogger("earwitness")
EARLIER_SPEAKER = "speaker-0.2"
Known: TypeAlias = Source | Input | Embedding
Knowns: TypeAlias = Known | Sequence[Known]
Picks: TypeAlias = int | Sequence[int | None] | None
"""The number of the voice to use in every known recording, or in each."""


class Model:
    """Safe to share between threads, whose windows then share batches.

    The `options` of every call are `start` and `end` in seconds, `track`, and for headerless audio
    `encoding` and `rate`. `ignore` takes recordings, folders or embeddings of known voices.
    """

    def __init__(
        self,
        stored: StoredModel,
        device: str = "auto",
        precision: str | None = None,
        *,
        voices: bool = True,
    ) -> None:
        self.stored, self.version = stored, stored.version
        self._device, self._precision, self._voices = device_name(device), precision, voices
        self._passes = Passes(stored, self._device, precision, voices=voices)

    @property
    def detector(self) -> DetectorConfig:
        if self.stored.config.detector is None:
            raise UsageError(f"{self.stored.config.name}: this model has no detector")
        return self.stored.config.detector

    @property
    def speaker(self) -> SpeakerConfig:
        if self.stored.config.speaker is None:
            raise UsageError(f"{self.stored.config.name}: this model has no speaker head")
        return self.stored.config.speaker

    @cached_property
    def comparer(self) -> Comparer:
        return Comparer(self.speaker, self.stored.tensors.get(f"{SPEAKER}.cohort"))

    def detect(
        self,
        audio: Source,
        *,
        channel: int | None = None,
        prior: float = EVEN_ODDS,
        ignore: Knowns = (),
        on_window: Callable[[WindowScore], object] | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[ReadOptions],
    ) -> Detection:
        """Judge one recording. Raises `AudioError` if it cannot be read.

        `on_window` is given each window as soon as it is scored, in order, from another thread;
        `on_event` gets the running verdict with it.
        """

        def tell(event: Event) -> None:
            if on_window:
                on_window(event.window)
            if on_event:
                on_event(event)

        (item,) = by_channel([single(audio)], channel, **options)
        if on_window or on_event:
            record = self.listener(prior, ignore).follow(item, tell)
        else:
            (record,) = self.detect_many([item], prior=prior, ignore=ignore)
        _raise_if(record.error)
        return record

    def detect_many(
        self,
        inputs: Iterable[Source | Input],
        *,
        channel: Channels = None,
        prior: float = EVEN_ODDS,
        ignore: Knowns = (),
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Detection]:
        """Judge recordings, folders and manifests, in order. An unreadable one gets `error`."""
        judge = self._judge(self.detector, prior, ignore)
        items = by_channel(expand(inputs), channel, **options)
        hearings = self._hear(judge, items, heard, speaker=bool(judge.ignores))
        return (hearing.detection for hearing in hearings)

    def stream(
        self,
        sample_rate: int,
        *,
        channel: int | None = None,
        prior: float = EVEN_ODDS,
        encoding: str | None = None,
        ignore: Knowns = (),
        claimed: Knowns = (),
        gallery: Searchable | None = None,
        on_event: OnEvent | None = None,
    ) -> Stream:
        """Judge one recording that is fed as it arrives: as arrays, or bytes of an `encoding`.

        Events then say whether a voice is the `claimed` person's, and whom of `gallery` it matches.
        """
        listener = self.listener(prior, ignore, claimed, gallery)
        return Stream(listener, sample_rate, channel, encoding, on_event)

    def listener(
        self,
        prior: float = EVEN_ODDS,
        ignore: Knowns = (),
        claimed: Knowns = (),
        gallery: Searchable | None = None,
    ) -> Listener:
        """What scores live audio, with the encoder loaded."""
        judge, given = self._judge(self.detector, prior, ignore), _as_list(claimed)
        samples = {_names(given): [KnownSample.saved(self._person(given))] if given else []}

        def claims(hearing: Hearing) -> Verification:
            asked, trial = [(hearing.detection.path, hearing)], [(_names(given), 0)]
            return next(verifications(samples, asked, trial, self.comparer, live=True))

        passes = self._passes(speaker=bool(judge.ignores or given or gallery is not None))
        searches = None if gallery is None else gallery.matches
        return Listener(passes, judge, self._voices, claims if given else None, searches)

    def hear_many(
        self,
        inputs: Iterable[Source | Input],
        *,
        channel: Channels = None,
        ignore: Knowns = (),
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Hearing]:
        """Like `detect_many`, with an embedding of each voice beside each record."""
        detector = self.speaker and self._passes.whole.config.detector
        assert detector
        judge = replace(self._judge(detector, EVEN_ODDS, ignore), outlines=True)
        return self._hear(
            judge, by_channel(expand(inputs), channel, **options), heard, speaker=True
        )

    def embed(
        self,
        audio: Source,
        *,
        channel: int | None = None,
        voice: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> Embedding:
        """The voice in one recording. Raises `AudioError` if it cannot be read."""
        (record,) = self.embed_many([single(audio)], channel=channel, voice=voice, **options)
        _raise_if(record.error)
        return record

    def embed_many(
        self,
        inputs: Iterable[Source | Input],
        *,
        channel: int | None = None,
        voice: int | None = None,
        ignore: Knowns = (),
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Embedding]:
        """Of each recording's one or dominant voice, or of that numbered `voice`."""
        hearings = self.hear_many(inputs, channel=channel, ignore=ignore, heard=heard, **options)
        return (self._embedding(hearing, voice) for hearing in hearings)

    def verify(
        self,
        known: Knowns,
        questioned: Source,
        *,
        channel: int | None = None,
        voice: Picks = None,
        ignore: Knowns = (),
        **options: Unpack[ReadOptions],
    ) -> Verification:
        """`known` is all one person: recordings, folders, embeddings or files of them.

        `voice` picks theirs in the known recordings. `channel` and `options` are for the
        questioned one. Raises `AudioError` for unreadable audio.
        """
        asked = by_channel([single(questioned)], channel, **options)
        (record,) = self.verify_many(known, asked, voice=voice, ignore=ignore)
        _raise_if(record.error)
        return record

    def verify_many(
        self,
        known: Knowns,
        questioned: Iterable[Source | Input],
        *,
        channel: Channels = None,
        voice: Picks = None,
        ignore: Knowns = (),
        details: bool = False,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Verification]:
        """One known person against recordings, folders and manifests, in order."""
        if not (given := _as_list(known)):
            raise UsageError("verify needs at least one known recording")
        saved, enrolled = self.sort_known(given)
        picks = [voice] * len(enrolled) if voice is None or isinstance(voice, int) else voice
        if len(picks) != len(enrolled):
            raise UsageError(f"pick one voice, or one for each of {len(enrolled)} known recordings")
        model, name = self._with_head_of(saved), _names(given)
        items = chain(enrolled, by_channel(expand(questioned), channel, **options))
        hearings = list(model.hear_many(items, ignore=ignore, heard=heard))
        samples = [*map(KnownSample.saved, saved), *map(KnownSample.heard, hearings, picks)]
        asked = [(with_channel(one.detection.path, one), one) for one in hearings[len(enrolled) :]]
        trials = [(name, n) for n in range(len(asked))]
        return verifications({name: samples}, asked, trials, model.comparer, details=details)

    def verify_trials(
        self,
        trials: str | Path,
        *,
        root: str | Path | None = None,
        channel: Channels = None,
        ignore: Knowns = (),
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Verification]:
        """Each trial of a list, in order, with every file encoded once.

        Paths are relative to `root`, or to the list. A known side may be a file of embeddings,
        or several files joined by `;`. `channel` and `options` are for the questioned files.
        """
        listed = TrialList(Path(trials), root, channel, options, self._saved)
        models = {name: self._with_head_of(listed.saved(name)) for name in listed.enrolled}
        records: dict[Model, Iterator[Verification]] = {}
        for model in dict.fromkeys(models.values()):
            own = [trial for trial in listed.trials if models[trial[0]] is model]
            sides = listed.sides(own, partial(model.hear_many, ignore=ignore, heard=heard))
            records[model] = verifications(*sides, model.comparer)
        return (next(records[models[a]]) for a, b in listed.trials for _ in listed.asked[b])

    def link(
        self,
        inputs: Iterable[Source | Input],
        *,
        ignore: Knowns = (),
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> list[VoiceGroup]:
        """Group the voices of many recordings. Raises `AudioError` if one cannot be read."""

        def readable(hearing: Hearing) -> Hearing:
            _raise_if(hearing.error)
            return hearing

        hearings = self.hear_many(inputs, ignore=ignore, heard=heard, **options)
        return link(map(readable, hearings), self.comparer)

    def voices_in(self, known: Knowns) -> list[Embedding]:
        """Every voice of these recordings and embeddings, each apart."""
        saved, audio = self.sort_known(known)
        if saved and self._with_head_of(saved) is not self:
            raise ModelError(
                f"{saved[0].path}: embedded by an earlier speaker head; embed it again"
            )
        for hearing in self.hear_many(audio) if audio else ():
            _raise_if(hearing.error)
            if not (voices := hearing.speaking()):
                log.warning("%s: has too little speech to know a voice by", hearing.detection.path)
            saved += [embedding for _, embedding in voices]
        return saved

    def download(self) -> None:
        """Fetch, check and prepare now all that any call could need."""
        self._passes.download()

    def _judge(self, detector: DetectorConfig, prior: float, ignore: Knowns) -> Judge:
        if not 0 < prior < 1:
            raise UsageError(f"the prior must be between 0 and 1, not {prior}")
        known = self.voices_in(ignore)
        ignores = partial(is_among, known, self.comparer) if known else None
        return Judge(detector, self.version, self.stored.speaker_head, prior, ignores)

    def _hear(
        self, judge: Judge, items: Iterable[Input], heard: Heard, *, speaker: bool
    ) -> Iterator[Hearing]:
        analyses = analyse(self._passes(speaker=speaker), items, heard, apart=self._voices)
        return (judge(analysis) for analysis in analyses)

    def _embedding(self, hearing: Hearing, voice: int | None) -> Embedding:
        record, head = hearing.detection, self.stored.speaker_head
        person = person_in(record.path, [KnownSample.heard(hearing, voice)], head, self.comparer)
        if person.synthetic:
            log.warning("%s: this voice sounds synthetic", record.path)
        return replace(person.embedding, id=record.id)

    def _person(self, given: Sequence[Known]) -> Embedding:
        saved, audio = self.sort_known(given)
        samples = [
            *map(KnownSample.saved, self.voices_in(saved)),
            *map(KnownSample.heard, self.hear_many(audio)),
        ]
        person = person_in(
            _names(given), samples, self.stored.speaker_head, self.comparer
        ).embedding
        _raise_if(person.error)
        if person.vector is None:
            raise UsageError(person.unclear or f"{person.path}: has too little speech")
        return person

    def sort_known(self, known: Knowns) -> tuple[list[Embedding], list[Input]]:
        """What is embedded already, and what is audio."""
        given = _as_list(known)
        audio = [s for s in given if not isinstance(s, Embedding) and not holds_embeddings(s)]
        return [one for source in given for one in self._saved(source)], list(expand(audio))

    def _saved(self, source: Known) -> list[Embedding]:
        """The embeddings that `source` is or holds; none if it is audio."""
        found = [source] if isinstance(source, Embedding) else []
        if isinstance(source, str | os.PathLike) and holds_embeddings(source):
            found = read_embeddings(source)
        if others := {one.head for one in found} - {self.stored.speaker_head}:
            earlier = self._earlier
            if not earlier or others != {earlier.stored.speaker_head}:
                raise ModelError(
                    f"{_names([source])}: embedded by speaker "
                    f"head {others.pop()}, but {self.version} has head {self.stored.speaker_head}; "
                    "embed the recordings again with this model"
                )
        return found

    @cached_property
    def _earlier(self) -> "Model | None":
        """For voices that were saved with the default's earlier speaker head, and whose audio may
        be gone. Only the default's own head and thresholds give way to it."""
        if self.speaker.taper == "povey":  # such a file's earlier embeddings had Hamming's window
            speaker = self.speaker.model_copy(update={"taper": "hamming"})
            config = self.stored.config.model_copy(update={"speaker": speaker})
            stored = replace(self.stored, config=config)
            return Model(stored, self._device, self._precision, voices=self._voices)
        default = default_model()
        if (self.speaker, self.stored.speaker_head) != (
            default.config.speaker,
            default.speaker_head,
        ):
            return None
        earlier = read_model(EARLIER_SPEAKER)
        if self.stored.config.detector not in (None, default.config.detector):
            earlier = earlier.completed_by(self.stored)
        return Model(earlier, self._device, self._precision, voices=self._voices)

    def _with_head_of(self, saved: Sequence[Embedding]) -> "Model":
        """The model to compare one person's `_saved` voices with."""
        heads = {one.head: one.path for one in saved}
        if len(heads) > 1:
            raise ModelError(
                f"{' and '.join(heads.values())}: embedded by different speaker heads, so they "
                f"cannot be one voice; embed the newer one again with --model {EARLIER_SPEAKER}"
            )
        if heads.keys() <= {self.stored.speaker_head}:
            return self
        assert self._earlier  # `_saved` has refused every other head
        return self._earlier


def load(
    name: str | Path = "default",
    *,
    device: str = "auto",
    precision: str | None = None,
    voices: bool = True,
) -> Model:
    """Open a shipped model by name, a model folder, a hub id, or a WeSpeaker `.onnx` file.

    `precision` overrides the model's own. Without `voices`, each track is heard as one voice.
    """
    return Model(read_model(name), device, precision, voices=voices)


def _as_list(known: Knowns) -> list[Known]:
    """A tuple that ends in a number is one recording: `(array, sample_rate)`."""
    is_array = isinstance(known, tuple) and len(known) == 2 and isinstance(known[1], Real)
    given: Any = known if isinstance(known, list | tuple) and not is_array else [known]
    return list(given)


def _names(known: Iterable[Known]) -> str:
    names = (one.path if isinstance(one, Embedding | Input) else name_of(one) for one in known)
    return KNOWN_SEPARATOR.join(dict.fromkeys(names))


def _raise_if(error: str | None) -> None:
    if error:
        raise AudioError(error)
