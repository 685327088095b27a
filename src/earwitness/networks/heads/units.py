"""A linear head on the hidden units of the encoder's feed-forward modules."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from earwitness.errors import UsageError
from earwitness.models import unit_measures
from earwitness.models.head_settings import UnitsSettings
from earwitness.models.taps import MODULES, by_step, unit_inputs, whole_and_halves
from earwitness.networks.heads.discriminant import DISCRIMINANT_WINDOWS, discriminate
from earwitness.networks.heads.head import Features, Head
from earwitness.networks.heads.pooled import Standardiser

STANDARDISING_WINDOWS, NOVELTY_WINDOWS = 2048, 12_000
TRUSTED_SHARE = 0.9  # of training's own windows


class Novelty(nn.Module):
    def __init__(self, directions: int, size: int) -> None:
        super().__init__()
        self.directions = nn.Buffer(torch.zeros(directions, size))
        self.limits = nn.Buffer(torch.ones(2))

    def fit(self, whole: Tensor, early: Tensor, late: Tensor) -> None:
        """Half of the windows give the directions, and the others show how far is usual."""
        rows = whole[::2]
        if len(rows) < rows.shape[1] // 2:  # the same directions, by whichever way is quicker
            found = torch.linalg.svd(rows, full_matrices=False).Vh
        else:
            found = torch.linalg.eigh(rows.T @ rows).eigenvectors.T.flip(0)
        count = min(len(self.directions), len(found), len(whole) // 4)
        self.directions[:count] = found[:count]
        usual = self._novelty(early[1::2], late[1::2])
        start = usual.quantile(TRUSTED_SHARE)
        self.limits.copy_(torch.stack([start, (start - usual.median()).clamp(min=1e-3)]))

    def forward(self, early: Tensor, late: Tensor) -> Tensor:
        factor: Tensor = unit_measures.trust(self._novelty(early, late), self.limits, torch)
        return factor

    def _novelty(self, early: Tensor, late: Tensor) -> Tensor:
        novel: Tensor = unit_measures.novelty(early, late, lambda x: x @ self.directions.T)
        return novel


class UnitsHead(Head):
    def __init__(self, settings: UnitsSettings, layers: int, units: int) -> None:
        super().__init__()
        self.settings, self.layers = settings, layers
        size = (1 + settings.means) * len(MODULES) * layers * units
        self.standardise, self.dropout = Standardiser(size), nn.Dropout(settings.dropout)
        self.output = nn.Linear(size, settings.outputs)
        if settings.outputs == 2:  # random weights would stay, as noise, where data are few
            nn.init.zeros_(self.output.weight)
        self.priming_windows = DISCRIMINANT_WINDOWS if settings.shrinkage else STANDARDISING_WINDOWS
        if settings.novelty:
            self.priming_windows = max(self.priming_windows, NOVELTY_WINDOWS)
            self.novelty = Novelty(settings.novelty, self._watched(torch.zeros(1, size)).shape[1])
        if settings.sketch:
            if size % settings.sketch:
                raise UsageError(f"head.sketch must divide the head's {size} inputs")
            self.signs = nn.Buffer(torch.randn(size // settings.sketch, settings.sketch).sign())

    def prime(self, sample: Iterable[Features], classes: Tensor) -> None:
        wholes, spans = [], []
        for group in sample:
            inputs = self._inputs(group, 3 if self.settings.novelty else 1)
            wholes.append(inputs[0])
            if self.settings.novelty:
                spans.append(torch.stack(list(map(self._watched, inputs))))
        whole = torch.cat(wholes)
        wholes.clear()
        self.standardise.fit(whole)
        if self.settings.novelty:
            mean, deviation = (self._watched(row[None]) for row in self.standardise.buffers())
            self.novelty.fit(*(torch.cat(spans, 1) - mean) / deviation)
        if self.settings.shrinkage:
            whole = self.standardise(whole)
            discriminate(self.output, whole, classes, self.settings.shrinkage)

    def forward(self, features: Features) -> Tensor:
        outputs: Tensor = self.output(self.dropout(self.standardise(self._inputs(features)[0])))
        return outputs

    def scores(self, features: Features) -> Tensor:
        raw = [self._scored(span) for span in self._inputs(features, 3)]
        return torch.stack(raw, 1) * self.trust(features)[:, None]

    def trust(self, features: Features) -> Tensor:
        if not self.settings.novelty:
            return super().trust(features)
        halves = map(self.standardise, self._inputs(features, 3)[1:])
        factor: Tensor = self.novelty(*map(self._watched, halves))
        return factor

    def embeddings(self, features: Features) -> Tensor:
        return self._embedded(self._inputs(features)[0])

    def steps(self, features: Features, layers: Sequence[Tensor], *, scores: bool) -> Tensor:
        """A score or an embedding for each step of each window, from each layer's `steps` tap."""
        inputs = unit_inputs(by_step(layers, torch), self.settings.means, torch)
        if scores:
            return self._scored(inputs).view(len(layers[0]), -1) * self.trust(features)[:, None]
        return torch.stack(self._embedded(inputs).chunk(len(layers[0])))

    def _scored(self, inputs: Tensor) -> Tensor:
        return self.score(self.output(self.standardise(inputs)))

    def _embedded(self, inputs: Tensor) -> Tensor:
        inputs = self.standardise(inputs)
        sketches = [unit_measures.sketch(inputs, self.signs)] if self.settings.sketch else []
        return torch.cat([self.output(inputs), *sketches], 1)

    def _inputs(self, features: Features, spans: int = 1) -> list[Tensor]:
        rows = whole_and_halves(features.layers, torch, spans)
        return [unit_inputs(rows[:, :, span], self.settings.means, torch) for span in range(spans)]

    def _watched(self, inputs: Tensor) -> Tensor:
        kept: Tensor = unit_measures.watched(inputs, self.layers, self.settings.means)
        return kept
