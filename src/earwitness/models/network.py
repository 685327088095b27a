"""Builds a stored network's heads, and moves trained weights to and from arrays."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from earwitness.encoders.loading import resolve
from earwitness.errors import ModelError, UsageError
from earwitness.models.config import NetworkConfig
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.folder import Tensors
from earwitness.models.heads.base import Head
from earwitness.models.heads.settings import HeadSettings
from earwitness.models.taps import HALVES, Tap, as_features, layers_of, taps_of


def new_head(settings: HeadSettings, encoder: EncoderSettings) -> Head:
    depth = encoder.depth or resolve(encoder.name, encoder.revision).layers
    return settings.build(len(layers_of(settings, depth)), input_width(settings, encoder))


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
    given = {name: tensor.shape for name, tensor in tensors.items()}
    if misfits := sorted(expected.items() ^ given.items()):
        raise ModelError(f"{source}: the weights do not fit the configuration at {misfits[0][0]}")
    module.load_state_dict({name: torch.tensor(t) for name, t in tensors.items()}, strict=False)


class Heads(nn.Module):
    """The heads of one stored network, averaged."""

    def __init__(
        self, config: NetworkConfig, tensors: Tensors, source: object, *, scores: bool
    ) -> None:
        super().__init__()
        encoder = config.encoder.pinned()
        assert encoder.depth
        self.taps = taps_of(config.head, encoder.depth)
        self.scores, self.halves = scores, scores and config.head.form == "units"
        if self.halves:
            self.taps = tuple(replace(tap, preset=HALVES) for tap in self.taps)
        self.members = [new_head(config.head, encoder) for _ in range(config.heads)]
        self.heads = nn.ModuleList(self.members)
        restore(self, {k: v for k, v in tensors.items() if k.startswith("heads.")}, source)
        self.eval()

    def forward(self, values: Mapping[Tap, Tensor]) -> Tensor:
        """The `outputs` of `Readings`, for a batch."""
        if self.halves:
            values = {tap: values[tap].unflatten(1, (3, -1)).flatten(0, 1) for tap in self.taps}
        features = as_features(self.taps, values)
        outputs = [
            head.score(head(features)) if self.scores else head(features) for head in self.members
        ]
        mean = torch.stack(outputs).mean(0)
        return mean.view(-1, 3) if self.halves else mean
