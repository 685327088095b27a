"""A head that looks at each frame alone, and pools what it found."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from earwitness.models.head_settings import FramewiseSettings
from earwitness.models.taps import statistics
from earwitness.networks.heads.head import Features, Head
from earwitness.networks.heads.pooled import STANDARDISING_WINDOWS, Standardiser


def _side_by_side(features: Features) -> Tensor:
    """`[batch, frames, layers x width]`."""
    return features.layers.transpose(1, 2).flatten(2)


class FramewiseHead(Head):
    priming_windows = STANDARDISING_WINDOWS

    def __init__(self, settings: FramewiseSettings, layers: int, width: int) -> None:
        super().__init__()
        size, hidden, self.dropout = layers * width, settings.hidden, settings.dropout
        self.standardise = Standardiser(size)
        self.network = nn.Sequential(
            nn.Linear(size, hidden), nn.GELU(), nn.Linear(hidden, hidden), nn.GELU()
        )
        self.output = nn.Linear(2 * hidden, settings.outputs)

    def prime(self, sample: Iterable[Features], classes: Tensor) -> None:
        self.standardise.fit(torch.cat([_side_by_side(group).flatten(0, 1) for group in sample]))

    def forward(self, features: Features) -> Tensor:
        frames = self.standardise(_side_by_side(features))
        if self.training:
            frames = frames * functional.dropout(torch.ones_like(frames[:, :1]), self.dropout)
        outputs: Tensor = self.output(statistics(self.network(frames), torch).flatten(1))
        return outputs
