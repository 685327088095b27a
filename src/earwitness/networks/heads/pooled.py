"""Heads on layers that were pooled over time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from earwitness.models.head_settings import PooledSettings, UnitsSettings
from earwitness.models.taps import unit_inputs, whole_and_halves
from earwitness.networks.heads.discriminant import discriminants
from earwitness.networks.heads.head import Features, Head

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
        self.standardise.fit(torch.cat([self._inputs(group)[0] for group in sample]))

    def forward(self, features: Features) -> Tensor:
        return self._outputs(self._inputs(features)[0])

    def scores(self, features: Features) -> Tensor:
        return torch.stack([self.score(self._outputs(x)) for x in self._inputs(features, 3)], 1)

    def _outputs(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.dropout(self.standardise(inputs)))
        return outputs

    def _inputs(self, features: Features, spans: int = 1) -> list[Tensor]:
        rows = whole_and_halves(features.layers, torch)
        return [unit_inputs(rows[:, :, span], torch) for span in range(spans)]


class MeanHead(Head):
    def forward(self, features: Features) -> Tensor:
        means = features.layers[:, :, 0]
        return means[:, -1] if self.training else means.mean(1)
