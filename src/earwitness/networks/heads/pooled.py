"""Heads on layers that were pooled over time."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from earwitness.models.head_settings import PooledSettings
from earwitness.networks.heads.discriminant import DISCRIMINANT_WINDOWS, discriminate
from earwitness.networks.heads.head import Features, Head

STANDARDISING_WINDOWS = 512
FRAMED_WINDOWS = 64  # enough where every frame counts


class Standardiser(nn.Module):
    """Zero mean and unit variance, by statistics that are taken once, before training."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def fit(self, values: Tensor) -> None:
        self.deviation, self.mean = torch.std_mean(values, 0, correction=0)
        self.deviation += 0.01 * self.deviation.mean() + 1e-6

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class PooledHead(Head):
    def __init__(self, settings: PooledSettings, layers: int, width: int) -> None:
        super().__init__()
        size, self.shrinkage = 2 * layers * width, settings.shrinkage
        self.priming_windows = DISCRIMINANT_WINDOWS if self.shrinkage else STANDARDISING_WINDOWS
        self.standardise = Standardiser(size)
        hidden = [nn.Linear(size, settings.hidden), nn.GELU()] if settings.hidden else []
        output = nn.Linear(settings.hidden or size, settings.outputs)
        self.network = nn.Sequential(nn.Dropout(settings.dropout), *hidden, output)

    def prime(self, sample: Iterable[Features], classes: Tensor) -> None:
        inputs = torch.cat([group.layers.flatten(1) for group in sample])
        self.standardise.fit(inputs)
        if self.shrinkage:
            discriminate(self.network[-1], self.standardise(inputs), classes, self.shrinkage)

    def forward(self, features: Features) -> Tensor:
        outputs: Tensor = self.network(self.standardise(features.layers.flatten(1)))
        return outputs


class MeanHead(Head):
    def forward(self, features: Features) -> Tensor:
        means = features.layers[:, :, 0]
        return means[:, -1] if self.training else means.mean(1)
