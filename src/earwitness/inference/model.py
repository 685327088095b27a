"""The object that `earwitness.load` gives."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from earwitness.audio.decoding import ReadOptions, Source, name_of
from earwitness.errors import AudioError, ModelError, UsageError
from earwitness.extras import needing
from earwitness.hardware import device_name
from earwitness.inference.detection import Detection, detection
from earwitness.inference.embeddings import Embedding, holds_embeddings, read_embeddings
from earwitness.inference.engine import Analysis, analyse
from earwitness.inference.inputs import Channels, Input, by_channel, expand, single
from earwitness.inference.live import Listener, OnWindow, Stream
from earwitness.inference.outline import Outline
from earwitness.inference.verification import Side, Verification, paired, verifications
from earwitness.models.config import DetectorConfig, SpeakerConfig
from earwitness.models.folder import StoredModel, read_model
from earwitness.models.linear_heads import is_linear
from earwitness.pretrained.conformer import read_conformer
from earwitness.pretrained.sources import resolve
from earwitness.runtime.graph_encoder import graph_precision
from earwitness.runtime.graph_pass import GraphPass
from earwitness.runtime.passes import SPEAKER, Network, Pass, deepest, member_name, sharing
from earwitness.runtime.wespeaker import WespeakerPass
from earwitness.tables.vocabulary import KNOWN_SEPARATOR

EVEN_ODDS = 0.5
EARLIER_SPEAKER = "speaker-0.2"
COHORT = f"{SPEAKER}.cohort"
Known: TypeAlias = Source | Input | Embedding
Heard: TypeAlias = Callable[[float], None] | None


class Model:
    """Safe to share between threads, whose windows then share batches."""

    def __init__(
        self, stored: StoredModel, device: str = "auto", precision: str | None = None
    ) -> None:
        self.stored, self.version = stored, stored.version
        self._device, self._precision = device_name(device), precision
        self._lock = threading.Lock()
        self._loaded: dict[tuple[str, ...], Pass] = {}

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

    def detect(
        self,
        audio: Source,
        *,
        channel: int | None = None,
        prior: float = EVEN_ODDS,
        on_window: OnWindow | None = None,
        **options: Unpack[ReadOptions],
    ) -> Detection:
        """Judge one recording. Raises `AudioError` if it cannot be read.

        `on_window` is given each window as soon as it is scored, in order, from another thread.
        The `options` of every call are `track`, and for headerless audio `encoding` and `rate`.
        """
        (item,) = by_channel([single(audio)], channel, **options)
        if on_window:
            record = self.listener(prior).follow(item, on_window)
        else:
            (record,) = self.detect_many([item], prior=prior)
        _raise_if(record.error)
        return record

    def stream(
        self, sample_rate: int, *, channel: int | None = None, prior: float = EVEN_ODDS
    ) -> Stream:
        """Judge one recording whose samples are fed as they arrive."""
        return Stream(self.listener(prior), sample_rate, channel)

    def listener(self, prior: float = EVEN_ODDS) -> Listener:
        """What scores live audio, with the encoder loaded."""
        judge = self._detection(prior)
        return Listener(self._passes(_members(self.detector)), judge)

    def detect_many(
        self,
        inputs: Iterable[Source | Input],
        *,
        channel: Channels = None,
        prior: float = EVEN_ODDS,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Detection]:
        """Judge recordings, folders and manifests, in order. An unreadable one gets `error`."""
        judge, passes = self._detection(prior), self._passes(_members(self.detector))
        items = by_channel(expand(inputs), channel, **options)
        return (judge(analysis) for analysis in analyse(passes, items, heard))

    def embed(
        self, audio: Source, *, channel: int | None = None, **options: Unpack[ReadOptions]
    ) -> Embedding:
        """The voice in one recording. Raises `AudioError` if it cannot be read."""
        (record,) = self.embed_many([single(audio)], channel=channel, **options)
        _raise_if(record.error)
        return record

    def embed_many(
        self,
        inputs: Iterable[Source | Input],
        *,
        channel: int | None = None,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Embedding]:
        items = by_channel(expand(inputs), channel, **options)
        return map(self._embedding, analyse(self._passes({SPEAKER}), items, heard))

    def verify(
        self,
        known: Known | Sequence[Known],
        questioned: Source,
        *,
        channel: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> Verification:
        """`known` is all one person: recordings, folders, embeddings or files of them.

        `channel` and `options` are for the questioned recording. Raises `AudioError` for
        unreadable audio.
        """
        (record,) = self.verify_many(known, [single(questioned)], channel=channel, **options)
        _raise_if(record.error)
        return record

    def verify_many(
        self,
        known: Known | Sequence[Known],
        questioned: Iterable[Source | Input],
        *,
        channel: Channels = None,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Verification]:
        """One known person against recordings, folders and manifests, in order."""
        given = _as_list(known)
        saved = [one for source in given for one in self._saved(source)]
        judge = self._with_head_of(saved)
        audio = [s for s in given if not isinstance(s, Embedding) and not holds_embeddings(s)]
        enrolled = list(expand(audio))
        asked = by_channel(expand(questioned), channel, **options)
        sides = judge._sides(chain(enrolled, asked), heard)
        name, count = KNOWN_SEPARATOR.join(map(_name, given)), len(enrolled)
        trials = [(name, n) for n in range(len(sides) - count)]
        return judge._judge({name: saved + sides[:count]}, sides[count:], trials)

    def verify_trials(
        self,
        trials: str | Path,
        *,
        root: str | Path | None = None,
        channel: Channels = None,
        heard: Heard = None,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Verification]:
        """Each trial of a list, in order, with every file encoded once.

        Paths are relative to `root`, or to the list. A known side may be a file of embeddings,
        or several files joined by `;`. `channel` and `options` are for the questioned files.
        """
        from earwitness.corpora.manifest import locate  # Arrow is slow to import
        from earwitness.corpora.trials import read_trials

        listed, folder = read_trials(trials), Path(trials).parent if root is None else Path(root)
        asked = {
            name: list(by_channel([single(locate(folder, name))], channel, **options))
            for name in dict.fromkeys(listed.questioned)
        }
        enrolled = {
            name: [
                locate(folder, part)
                for part in ([name] if name in asked else name.split(KNOWN_SEPARATOR))
            ]
            for name in dict.fromkeys(listed.known)
        }
        saved = {place: self._saved(place) for places in enrolled.values() for place in places}
        judges = {
            name: self._with_head_of([side for place in places for side in saved[place]])
            for name, places in enrolled.items()
        }
        names = list(zip(listed.known, listed.questioned, strict=True))
        records: dict[Model, Iterator[Verification]] = {}
        for judge in dict.fromkeys(judges.values()):
            own = [(known, name) for known, name in names if judges[known] is judge]
            records[judge] = judge._judge_listed(own, enrolled, saved, asked, channel, heard)
        return (next(records[judges[known]]) for known, name in names for _ in asked[name])

    def download(self) -> None:
        """Fetch, check and prepare now all that any call could need."""
        for group in sharing(self._whole, self._precision):
            encoder = deepest(group).config.encoder
            if resolve(encoder.name, encoder.revision).family == "w2v-bert":
                # A prepared graph would hide that these are gone, and other CPUs need them.
                read_conformer(encoder.name, encoder.revision, encoder.depth or 0)
            self._passes(group)

    @cached_property
    def _whole(self) -> StoredModel:
        """A speaker head alone would pass a clone, so it borrows the default detector."""
        return (
            self.stored if self.stored.config.detector else self.stored.completed_by(read_model())
        )

    def _passes(self, names: Collection[str]) -> list[Pass]:
        """Those that the named networks need, loaded on first use."""
        onnx = SPEAKER in names and self.speaker.network == "onnx"
        with self._lock:
            wanted = []
            for group in sharing(self._whole, self._precision):
                if not group.keys().isdisjoint(names):
                    if tuple(group) not in self._loaded:
                        self._loaded[tuple(group)] = open_pass(group, self._device, self.version)
                    wanted.append(self._loaded[tuple(group)])
            if onnx and (SPEAKER,) not in self._loaded:
                self._loaded[SPEAKER,] = WespeakerPass(self.stored.onnx, self.stored.config.name)
            return wanted + ([self._loaded[SPEAKER,]] if onnx else [])

    def _detection(self, prior: float) -> Callable[[Analysis], Detection]:
        if not 0 < prior < 1:
            raise UsageError(f"the prior must be between 0 and 1, not {prior}")
        return partial(detection, detector=self.detector, model=self.version, prior=prior)

    def _embedding(self, analysis: Analysis) -> Embedding:
        readings = None if analysis.error else analysis.readings.get(SPEAKER)
        return Embedding(
            path=analysis.input.path,
            id=analysis.input.id,
            vector=readings.embedding() if readings else None,
            speech_seconds=round(float(readings.seconds.sum()), 3) if readings else 0,
            head=self.stored.speaker_head,
            error=analysis.error,
        )

    def _saved(self, source: Known) -> list[Side]:
        """The embeddings that `source` is or holds; none if it is audio."""
        found = [source] if isinstance(source, Embedding) else []
        if isinstance(source, str | os.PathLike) and holds_embeddings(source):
            found = read_embeddings(source)
        if others := {one.head for one in found} - {self.stored.speaker_head}:
            earlier = self._earlier
            if not earlier or others != {earlier.stored.speaker_head}:
                raise ModelError(
                    f"{_name(source)}: embedded by speaker "
                    f"head {others.pop()}, but {self.version} has head {self.stored.speaker_head}; "
                    "embed the recordings again with this model"
                )
        return [Side(one.path, one) for one in found]

    @cached_property
    def _earlier(self) -> "Model | None":
        """For voices that were saved with the default's earlier speaker head, and whose audio may
        be gone. Only the default's own head and thresholds give way to it."""
        default = read_model()
        if (self.speaker, self.stored.speaker_head) != (
            default.config.speaker,
            default.speaker_head,
        ):
            return None
        earlier = read_model(EARLIER_SPEAKER)
        if self.stored.config.detector not in (None, default.config.detector):
            earlier = earlier.completed_by(self.stored)
        return Model(earlier, self._device, self._precision)

    def _with_head_of(self, saved: Sequence[Side]) -> "Model":
        """The model to compare one person's `_saved` voices with."""
        heads = {side.embedding.head: side.name for side in saved}
        if len(heads) > 1:
            raise ModelError(
                f"{' and '.join(heads.values())}: embedded by different speaker heads, so they "
                f"cannot be one voice; embed the newer one again with --model {EARLIER_SPEAKER}"
            )
        if heads.keys() <= {self.stored.speaker_head}:
            return self
        assert self._earlier  # `_saved` has refused every other head
        return self._earlier

    def _sides(self, inputs: Iterable[Input], heard: Heard) -> list[Side]:
        detector = self._whole.config.detector
        assert detector
        return [
            Side(
                _with_channel(a.input.path, a.input),
                self._embedding(a),
                detection(a, detector, self.version, EVEN_ODDS),
                Outline.of(a.digest, a.seconds, a.energies),
            )
            for a in analyse(self._passes({SPEAKER, *_members(detector)}), inputs, heard)
        ]

    def _judge_listed(
        self,
        trials: Sequence[tuple[str, str]],
        enrolled: Mapping[str, Sequence[Any]],
        saved: Mapping[Any, list[Side]],
        asked: Mapping[str, Sequence[Input]],
        channel: Channels,
        heard: Heard,
    ) -> Iterator[Verification]:
        """A record for each trial's questioned channels. Only these trials' files are encoded."""
        enrolled = {name: enrolled[name] for name, _ in trials}
        asked = {name: asked[name] for _, name in trials}
        audio = (single(place) for place in chain(*enrolled.values()) if not saved[place])
        files = list(dict.fromkeys(chain(*asked.values(), audio)))
        found = dict(zip(files, self._sides(files, heard), strict=True))
        known = {
            name: [side for place in places for side in saved[place] or [found[single(place)]]]
            for name, places in enrolled.items()
        }
        numbers: dict[str, range] = {}
        questioned: list[Side] = []
        for name, items in asked.items():
            numbers[name] = range(len(questioned), len(questioned) + len(items))
            questioned += [
                replace(found[item], name=_with_channel(name, item) if channel == "each" else name)
                for item in items
            ]
        return self._judge(known, questioned, ((a, n) for a, b in trials for n in numbers[b]))

    def _judge(
        self,
        known: dict[str, list[Side]],
        questioned: list[Side],
        trials: Iterable[tuple[str, int]],
    ) -> Iterator[Verification]:
        (sides, pairs), cohort = paired(known, questioned, trials), self.stored.tensors.get(COHORT)
        return verifications(sides, pairs, self.speaker, cohort, self.version)


def load(
    name: str | Path = "default", *, device: str = "auto", precision: str | None = None
) -> Model:
    """Open a shipped model by name, a model folder, or a WeSpeaker `.onnx` file.

    `precision` overrides the model's own.
    """
    return Model(read_model(name), device, precision)


def open_pass(networks: dict[str, Network], device: str, source: str) -> Pass:
    precision = graph_precision(deepest(networks).config.encoder, device)
    if precision and all(is_linear(network.config) for network in networks.values()):
        return GraphPass(networks, precision, source)
    with needing("torch", source):
        from earwitness.networks.torch_pass import TorchPass
    return TorchPass(networks, device, source)


def _members(detector: DetectorConfig) -> set[str]:
    return {member_name(number) for number in range(len(detector.members))}


def _as_list(known: Known | Sequence[Known]) -> list[Known]:
    """A tuple that ends in a number is one recording: `(array, sample_rate)`."""
    is_array = isinstance(known, tuple) and len(known) == 2 and isinstance(known[1], Real)
    given: Any = list(known) if isinstance(known, list | tuple) and not is_array else [known]
    if not given:
        raise UsageError("verify needs at least one known recording")
    return list(given)


def _with_channel(name: str, item: Input) -> str:
    return f"{name} (channel {item.channel})" if item.channel else name


def _name(known: Known) -> str:
    return known.path if isinstance(known, Embedding | Input) else name_of(known)


def _raise_if(error: str | None) -> None:
    if error:
        raise AudioError(error)
