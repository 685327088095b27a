"""Large `detect` and `embed` jobs, in this process or on a Ray cluster."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from earwitness.audio.decoding import ArchiveMember, Source
from earwitness.errors import UsageError
from earwitness.files import checksum
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.engine import Heard
from earwitness.inference.inputs import Input, expand
from earwitness.inference.journal import Journal
from earwitness.inference.judging import EVEN_ODDS, Hearing
from earwitness.inference.model import Model
from earwitness.models.folder import StoredModel, read_model
from earwitness.prefetching import in_order
from earwitness.pretrained.sources import resolve
from earwitness.workers import open_workers

Record = TypeVar("Record")
MOST_FILES_A_TASK = 64
TASKS_AHEAD = 4  # for each slot, so that one long file does not idle the others

_loaded: dict[tuple[str, str | None, bool], Model] = {}  # a worker's model, kept between its tasks


class Job:
    """Gives the records of `Model.detect_many` and `embed_many`, in the same order."""

    def __init__(
        self,
        model: str | Path = "default",
        *,
        device: str = "auto",
        precision: str | None = None,
        ray: str | None = None,
        voices: bool = True,
    ) -> None:
        self.device, self.precision, self.ray, self.voices = device, precision, ray, voices
        self.model = Model(read_model(model), "cpu" if ray else device, precision, voices=voices)
        self.ignore: list[Embedding] = []
        """Voices that every call leaves out, as `Model.voices_in` gives them."""

    def detect(
        self, inputs: Iterable[Source | Input], *, prior: float = EVEN_ODDS, heard: Heard = None
    ) -> Iterator[Detection]:
        return self._map(partial(Model.detect_many, prior=prior), inputs, heard)

    def embed(
        self,
        inputs: Iterable[Source | Input],
        *,
        channel: int | None = None,
        voice: int | None = None,
        heard: Heard = None,
    ) -> Iterator[Embedding]:
        return self._map(partial(Model.embed_many, channel=channel, voice=voice), inputs, heard)

    def hear_many(
        self, inputs: Iterable[Source | Input], *, heard: Heard = None
    ) -> Iterator[Hearing]:
        return self._map(Model.hear_many, inputs, heard)

    def journal(self, output: Path, *, prior: float = EVEN_ODDS) -> Journal[Detection]:
        """Keeps detections beside `output`, for a later job with this model and these options."""
        return Journal(output, self._settings(prior), Detection.of)

    def embedding_journal(self, output: Path, voice: int | None) -> Journal[Embedding]:
        return Journal(output, self._settings(["embed", voice]), Embedding.of)

    def _settings(self, own: object) -> str:
        config = self.model.stored.config
        parts = [*(config.detector.members if config.detector else ()), config.speaker]
        encoders = (p.network.encoder for p in parts if p and not isinstance(p.network, str))
        weights = [resolve(encoder.name, encoder.revision).identity for encoder in encoders]
        ignored = checksum(*(one.vector for one in self.ignore if one.vector is not None))
        options = self.device, self.precision and str(self.precision), self.voices, ignored, own
        return repr([version("earwitness"), self.model.version, weights, options])

    def _map(
        self,
        method: Callable[..., Iterator[Record]],
        inputs: Iterable[Source | Input],
        heard: Heard,
    ) -> Iterator[Record]:
        method = partial(method, ignore=self.ignore)
        if self.ray is None:
            return method(self.model, inputs, heard=heard)
        items = list(expand(inputs))
        for item in items:
            if not isinstance(item.source, str | os.PathLike | ArchiveMember):
                raise UsageError(f"{item.path}: a cluster reads only files on shared storage")
        return self._spread(method, items, heard)

    def _spread(
        self, method: Callable[..., Iterator[Record]], items: list[Input], heard: Heard
    ) -> Iterator[Record]:
        with open_workers(self.ray, self.device) as workers:
            stored = workers.share(self.model.stored)
            size = min(MOST_FILES_A_TASK, math.ceil(len(items) / workers.slots)) or 1
            settings = self.precision, self.voices
            parts = (items[start : start + size] for start in range(0, len(items), size))
            tasks = (workers.submit(_listen, stored, *settings, method, p) for p in parts)
            for records, seconds in in_order(tasks, TASKS_AHEAD * workers.slots):
                if heard:
                    heard(seconds)
                yield from records


def _listen(
    device: str,
    stored: StoredModel,
    precision: str | None,
    voices: bool,
    method: Callable[..., Iterator[Any]],
    items: list[Input],
) -> tuple[list[Any], float]:
    """The records, and the seconds of audio that were read."""
    if (key := (stored.version, precision, voices)) not in _loaded:
        _loaded.clear()
        _loaded[key] = Model(stored, device, precision, voices=voices)
    seconds: list[float] = []
    return list(method(_loaded[key], items, heard=seconds.append)), sum(seconds)
