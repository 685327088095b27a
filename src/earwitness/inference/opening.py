"""Opens a model's passes when they are first needed."""

import threading
from collections.abc import Collection
from functools import cached_property

from earwitness.extras import needing
from earwitness.models.folder import StoredModel, default_model
from earwitness.models.linear_heads import is_linear
from earwitness.pretrained.conformer import read_conformer
from earwitness.pretrained.sources import resolve
from earwitness.runtime.graph_encoder import graph_precision
from earwitness.runtime.graph_pass import GraphPass
from earwitness.runtime.passes import SPEAKER, Network, Pass, deepest, is_member, sharing
from earwitness.runtime.wespeaker import WespeakerPass


class Passes:
    def __init__(
        self, stored: StoredModel, device: str, precision: str | None, *, voices: bool
    ) -> None:
        self._stored, self._device, self._precision = stored, device, precision
        self._voices, self._lock = voices, threading.Lock()
        self._opened: dict[Collection[str], Pass] = {}

    @cached_property
    def whole(self) -> StoredModel:
        """A speaker head alone would pass a clone, so it borrows the default detector."""
        stored = self._stored
        return stored if stored.config.detector else stored.completed_by(default_model())

    @cached_property
    def _groups(self) -> list[dict[str, Network]]:
        return sharing(self.whole, self._precision, voices=self._voices)

    def __call__(self, *, speaker: bool) -> list[Pass]:
        """The detector's, and if it is wanted the speaker head's."""
        groups = [g for g in self._groups if any(map(is_member, g)) or (speaker and SPEAKER in g)]
        with self._lock:
            for group in groups:
                if tuple(group) not in self._opened:
                    self._opened[tuple(group)] = open_pass(
                        group, self._device, self._stored.version
                    )
            names = list(map(tuple, groups))
            if speaker and (config := self._stored.config.speaker) and config.network == "onnx":
                names.append((SPEAKER,))
                if names[-1] not in self._opened:
                    self._opened[names[-1]] = WespeakerPass(self._stored)
            return [self._opened[one] for one in names]

    def download(self) -> None:
        for group in self._groups:
            encoder = deepest(group).config.encoder
            if resolve(encoder.name, encoder.revision).family == "w2v-bert":
                # A prepared graph would hide that these are gone, and other CPUs need them.
                read_conformer(encoder.name, encoder.revision, encoder.depth or 0)
        self(speaker=True)


def open_pass(networks: dict[str, Network], device: str, source: str) -> Pass:
    precision = graph_precision(deepest(networks).config.encoder, device)
    if precision and all(is_linear(network.config) for network in networks.values()):
        return GraphPass(networks, precision, source)
    with needing("torch", source):
        from earwitness.networks.torch_pass import TorchPass
    return TorchPass(networks, device, source)
