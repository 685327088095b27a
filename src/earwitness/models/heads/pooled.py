"""Heads on layers that were pooled over time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from earwitness.models.heads.base import Features, Head
from earwitness.models.heads.compact import PooledSettings, UnitsSettings
from earwitness.models.heads.discriminant import discriminants

STANDARDISING_WINDOWS = 512
DISCRIMINANT_WINDOWS = 30_000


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

    def prime(self, sample: Sequence[Features], classes: Tensor) -> None:
        inputs = torch.cat([group.layers.flatten(1) for group in sample])
        self.standardise.fit(inputs)
        if self.shrinkage:
            weight, bias = self.network[-1].parameters()
            rows = discriminants(self.standardise(inputs), classes, len(weight), self.shrinkage)
            weight.zero_()[: len(rows)] = rows
            bias.zero_()

    def forward(self, features: Features) -> Tensor:
        outputs: Tensor = self.network(self.standardise(features.layers.flatten(1)))
        return outputs


class UnitsHead(Head):
    priming_windows = 4 * STANDARDISING_WINDOWS

    def __init__(self, settings: UnitsSettings, layers: int, units: int) -> None:
        super().__init__()
        size = 4 * layers * units
        self.standardise, self.dropout = Standardiser(size), nn.Dropout(settings.dropout)
        self.output = nn.Linear(size, settings.outputs)
        if settings.outputs == 2:  # random weights would stay, as noise, where data are few
            nn.init.zeros_(self.output.weight)

    def prime(self, sample: Sequence[Features], classes: Tensor) -> None:
        self.standardise.fit(torch.cat(list(map(self._inputs, sample))))

    def forward(self, features: Features) -> Tensor:
        outputs: Tensor = self.output(self.dropout(self.standardise(self._inputs(features))))
        return outputs

    def _inputs(self, features: Features) -> Tensor:
        means, deviations = features.layers[:, :, ::2], features.layers[:, :, 1::2]
        return torch.cat([means, (deviations + 1e-3).log()], 2).flatten(1)


class MeanHead(Head):
    def forward(self, features: Features) -> Tensor:
        means = features.layers[:, :, 0]
        return means[:, -1] if self.training else means.mean(1)
