"""One pass through an encoder, for all the networks that can share it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from earwitness.audio.windows import Windowing
from earwitness.models.config import NetworkConfig
from earwitness.models.folder import StoredModel, Tensors
from earwitness.runtime.batching import Batcher

SPEAKER = "speaker"
WindowResult = Mapping[str, tuple[NDArray[Any], NDArray[Any]]]
"""For each network by name, its output and the window's quality."""


class Pass(Protocol):
    windowing: Windowing
    batcher: Batcher[WindowResult]


@dataclass(frozen=True)
class Network:
    config: NetworkConfig
    tensors: Tensors


def member_name(index: int) -> str:
    return f"detector.{index}"


def sharing(model: StoredModel, precision: str | None) -> list[dict[str, Network]]:
    """The networks of each pass. Frozen ones share it when they differ only in depth and heads."""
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
    return list(groups.values())


def deepest(networks: Mapping[str, Network]) -> Network:
    """The one whose encoder serves them all."""
    return max(networks.values(), key=lambda network: network.config.encoder.depth or 0)
