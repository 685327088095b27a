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
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.inputs import Input, expand
from earwitness.inference.journal import Journal
from earwitness.inference.model import EVEN_ODDS, Heard, Model
from earwitness.models.folder import StoredModel, read_model
from earwitness.prefetching import in_order
from earwitness.pretrained.sources import resolve
from earwitness.workers import open_workers

Record = TypeVar("Record")
MOST_FILES_A_TASK = 64
TASKS_AHEAD = 4  # for each slot, so that one long file does not idle the others

_loaded: dict[tuple[str, str | None], Model] = {}  # a worker's model, kept between its tasks


class Job:
    """Gives the records of `Model.detect_many` and `embed_many`, in the same order."""

    def __init__(
        self,
        model: str | Path = "default",
        *,
        device: str = "auto",
        precision: str | None = None,
        ray: str | None = None,
    ) -> None:
        self.device, self.precision, self.ray = device, precision, ray
        self.model = Model(read_model(model), "cpu" if ray else device, precision)

    def detect(
        self, inputs: Iterable[Source | Input], *, prior: float = EVEN_ODDS, heard: Heard = None
    ) -> Iterator[Detection]:
        return self._map(partial(Model.detect_many, prior=prior), inputs, heard)

    def embed(
        self, inputs: Iterable[Source | Input], *, channel: int | None = None, heard: Heard = None
    ) -> Iterator[Embedding]:
        return self._map(partial(Model.embed_many, channel=channel), inputs, heard)

    def journal(self, output: Path, *, prior: float = EVEN_ODDS) -> Journal:
        """Keeps detections beside `output`, for a later job with this model and these options."""
        encoders = [member.network.encoder for member in self.model.detector.members]
        weights = [resolve(encoder.name, encoder.revision).identity for encoder in encoders]
        options = self.device, self.precision and str(self.precision), prior
        return Journal(output, repr([version("earwitness"), self.model.version, weights, options]))

    def _map(
        self,
        method: Callable[..., Iterator[Record]],
        inputs: Iterable[Source | Input],
        heard: Heard,
    ) -> Iterator[Record]:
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
            parts = (items[start : start + size] for start in range(0, len(items), size))
            tasks = (workers.submit(_listen, stored, self.precision, method, p) for p in parts)
            for records, seconds in in_order(tasks, TASKS_AHEAD * workers.slots):
                if heard:
                    heard(seconds)
                yield from records


def _listen(
    device: str,
    stored: StoredModel,
    precision: str | None,
    method: Callable[..., Iterator[Any]],
    items: list[Input],
) -> tuple[list[Any], float]:
    """The records, and the seconds of audio that were read."""
    if (key := (stored.version, precision)) not in _loaded:
        _loaded.clear()
        _loaded[key] = Model(stored, device, precision)
    seconds: list[float] = []
    return list(method(_loaded[key], items, heard=seconds.append)), sum(seconds)
