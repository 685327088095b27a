"""One pass through an encoder, for all the networks that can share it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from earwitness.audio.windows import Windowing
from earwitness.models import conditions
from earwitness.models.config import NetworkConfig
from earwitness.models.folder import StoredModel, Tensors, default_model
from earwitness.models.readings import Reading
from earwitness.runtime.batching import Batcher

SPEAKER = "speaker"
VOICES, CONDITIONS = "voices", "conditions"
"""Shipped networks that tell who speaks when, and what has happened to the sound."""
WindowResult = Mapping[str, Reading]
"""By the networks' names."""


class Pass(Protocol):
    windowing: Windowing
    batcher: Batcher[WindowResult]


@dataclass(frozen=True, eq=False)
class Network:
    config: NetworkConfig
    tensors: Tensors


def member_name(index: int) -> str:
    return f"detector.{index}"


def is_member(name: str) -> bool:
    return name.startswith("detector.")


def sharing(
    model: StoredModel, precision: str | None, *, voices: bool = False
) -> list[dict[str, Network]]:
    """The networks of each pass. Frozen ones share it when they differ only in depth and heads.

    With `voices`, a pass like the default model's gets the networks that tell them apart.
    """
    detector, speaker = model.config.detector, model.config.speaker
    configs = {
        member_name(n): m.network for n, m in enumerate(detector.members if detector else ())
    }
    if speaker and isinstance(speaker.network, NetworkConfig):
        configs[SPEAKER] = speaker.network
    groups: dict[object, dict[str, Network]] = defaultdict(dict)
    for name, config in configs.items():
        encoder = config.encoder.pinned()
        encoder = encoder.model_copy(update={"precision": precision or encoder.precision})
        key = (encoder.model_copy(update={"depth": None}), config.windows)
        network = Network(config.model_copy(update={"encoder": encoder}), model.under(f"{name}."))
        groups[key if encoder.frozen else name][name] = network
    if voices:
        _add_listeners(model, groups.values())
    return list(groups.values())


def _add_listeners(model: StoredModel, groups: Iterable[dict[str, Network]]) -> None:
    default = default_model()
    assert default.config.speaker
    speaker = default.config.speaker.network
    assert isinstance(speaker, NetworkConfig)
    for group in groups:
        theirs = deepest(group).config
        encoder = speaker.encoder.model_copy(update={"precision": theirs.encoder.precision})
        alike = theirs.encoder.model_copy(update={"depth": encoder.depth}) == encoder
        if alike and theirs.windows == speaker.windows:
            config = speaker.model_copy(update={"encoder": encoder})
            is_own = SPEAKER in group and model.speaker_head == default.speaker_head
            group[VOICES] = group[SPEAKER] if is_own else Network(config, default.under("speaker."))
            probe = config.model_copy(update={"head": conditions.HEAD})
            group[CONDITIONS] = Network(probe, conditions.tensors())
            return


def deepest(networks: Mapping[str, Network]) -> Network:
    """The one whose encoder serves them all."""
    return max(networks.values(), key=lambda network: network.config.encoder.depth or 0)
