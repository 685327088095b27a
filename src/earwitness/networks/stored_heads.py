"""Builds a stored network's heads, and moves trained weights to and from arrays."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from earwitness.errors import UsageError
from earwitness.extensions import built
from earwitness.models.config import NetworkConfig
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.folder import Tensors
from earwitness.models.head_settings import (
    AasistSettings,
    AnyHead,
    CrossLayerSettings,
    FramewiseSettings,
    HeadSettings,
    MeanSettings,
    MhfaSettings,
    PooledSettings,
    RegisteredSettings,
    UnitsSettings,
)
from earwitness.models.linear_heads import require_shapes
from earwitness.models.taps import Tap, layers_of, steps_of, taps_of
from earwitness.networks.heads.aasist import AasistHead
from earwitness.networks.heads.cross_layer import CrossLayerHead
from earwitness.networks.heads.framewise import FramewiseHead
from earwitness.networks.heads.head import Head, as_features
from earwitness.networks.heads.mhfa import MhfaHead
from earwitness.networks.heads.pooled import MeanHead, PooledHead
from earwitness.networks.heads.units import UnitsHead
from earwitness.pretrained.sources import resolve


def new_head(settings: AnyHead, encoder: EncoderSettings) -> Head:
    depth = encoder.depth or resolve(encoder.name, encoder.revision).layers
    return build_head(settings, len(layers_of(settings, depth)), input_width(settings, encoder))


def build_head(settings: AnyHead, layers: int, width: int) -> Head:
    """For `Features.layers` of shape `[batch, layers, frames, width]`."""
    match settings:
        case PooledSettings():
            return PooledHead(settings, layers, width)
        case UnitsSettings():
            return UnitsHead(settings, layers, width)
        case FramewiseSettings():
            return FramewiseHead(settings, layers, width)
        case MeanSettings():
            return MeanHead()
        case MhfaSettings():
            return MhfaHead(settings, width)
        case AasistSettings():
            return AasistHead(settings, width)
        case CrossLayerSettings():
            return CrossLayerHead(settings, layers, width)
        case RegisteredSettings():
            sizes, options = (layers, width, settings.outputs), dict(settings.options)
            head: Head = built("head", settings.kind, *sizes, options=options)
            return head


def input_width(settings: HeadSettings, encoder: EncoderSettings) -> int:
    source = resolve(encoder.name, encoder.revision)
    if settings.form != "units":
        return source.width
    if not source.units or encoder.prompts:
        raise UsageError(f"{encoder.name}: a units head needs W2V-BERT, without prompts")
    return source.units


def learned_state(module: nn.Module) -> dict[str, Tensor]:
    """The parameters that learn, and the buffers of all but an encoder."""
    trained = {name for name, weight in module.named_parameters() if weight.requires_grad}
    buffers = {name for name, _ in module.named_buffers() if "encoder" not in name.split(".")[:2]}
    return {name: t for name, t in module.state_dict().items() if name in trained | buffers}


def restore(module: nn.Module, tensors: Tensors, source: object) -> None:
    """Load exactly the learned state of `module`."""
    expected = {name: tuple(tensor.shape) for name, tensor in learned_state(module).items()}
    require_shapes(expected, tensors, source)
    module.load_state_dict({name: torch.tensor(t) for name, t in tensors.items()}, strict=False)


class StoredHeads(nn.Module):
    """The heads of one stored network, averaged."""

    def __init__(
        self, config: NetworkConfig, tensors: Tensors, source: object, *, scores: bool
    ) -> None:
        super().__init__()
        encoder = config.encoder.pinned()
        assert encoder.depth
        self.taps = taps_of(config.head, encoder.depth)
        self.scores = scores
        self.members = [new_head(config.head, encoder) for _ in range(config.heads)]
        self.heads = nn.ModuleList(self.members)
        restore(self, {k: v for k, v in tensors.items() if k.startswith("heads.")}, source)
        self.eval()

    def forward(self, values: Mapping[Tap, Tensor]) -> Tensor:
        """The `outputs` of `Readings`, for a batch."""
        features = as_features(self.taps, values)
        outputs = [
            head.scores(features) if self.scores else head.embeddings(features)
            for head in self.members
        ]
        return torch.stack(outputs).mean(0)

    def details(self, values: Mapping[Tap, Tensor]) -> tuple[Tensor | None, Tensor]:
        """The `steps`, if `values` has their taps, and the `trust` of a `Reading`, for a batch."""
        features = as_features(self.taps, values)
        layers = [values[tap] for tap in steps_of(self.taps) if tap in values]
        steps = [
            head.steps(features, layers, scores=self.scores)
            for head in self.members
            if layers and isinstance(head, UnitsHead)
        ]
        trust = torch.stack([head.trust(features) for head in self.members]).mean(0)
        return torch.stack(steps).mean(0) if steps else None, trust
