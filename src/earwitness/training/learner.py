"""All that learns in one run: a head, its loss, and the backbone unless features are cached."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from earwitness.encoders.precision import autocast
from earwitness.hardware import Precision
from earwitness.models.head_settings import POOLED_ROWS
from earwitness.models.readings import Readings
from earwitness.models.taps import QUALITY, Tap
from earwitness.networks.backbone import Backbone
from earwitness.networks.heads.head import Features, Head, as_features
from earwitness.prefetching import prefetched
from earwitness.training.examples import WAVEFORM, Example, stacked
from earwitness.training.views import View

VIEWS_AT_ONCE, POOLED_AT_ONCE = 8, 64


class Learner(nn.Module):
    loss: nn.Module

    def __init__(
        self, head: Head, taps: Sequence[Tap], backbone: Backbone | None, device: torch.device
    ) -> None:
        super().__init__()
        self.head, self.taps, self.backbone, self.device = head, taps, backbone, device
        self.precision: Precision = "float32"
        if backbone and device.type == "cuda":
            self.precision = backbone.precision
        self.loaders = torch.get_num_threads() if backbone or device.type == "cuda" else 0

    def features(self, groups: Iterable[Example]) -> Iterator[Features]:
        """Of groups of equally long windows, which share the encoder's batch."""
        values: Iterable[Any] = groups
        if self.backbone:
            values = self.backbone([group[WAVEFORM] for group in groups], self.taps)
        return (as_features(self.taps, own) for own in values)

    def outputs(
        self, examples: Sequence[Example], reading: Callable[[Features], Tensor] | None = None
    ) -> Tensor:
        """What the loss takes, or else what `reading`, a method of the head, gives."""
        orders, groups = zip(*stacked(examples, self.device), strict=True)
        features, head = self.features(groups), reading or self.head
        with autocast(self.device, self.precision):
            outputs = [head(own).float() for own in features]
        return torch.cat(outputs)[torch.tensor([n for own in orders for n in own]).argsort()]

    def forward(self, examples: Sequence[Example], classes: Tensor, shares: Tensor) -> Tensor:
        """The loss of each example, times its share of the whole batch, summed."""
        losses: Tensor = self.loss(self.outputs(examples), classes.to(self.device))
        return losses @ shares.to(self.device)

    @torch.no_grad()
    def read(
        self, windows_of: Callable[[View], list[Example]], views: Sequence[View], *, scores: bool
    ) -> list[Readings | None]:
        """The score or the embedding of each window of each view."""
        self.eval()
        pooled = not self.backbone and self.taps[0].form in POOLED_ROWS
        size = POOLED_AT_ONCE if pooled else VIEWS_AT_ONCE
        parts = (views[n : n + size] for n in range(0, len(views), size))
        reading = self.head.scores if scores else self.head.embeddings
        readings: list[Readings | None] = []
        for part in prefetched(lambda vs: list(map(windows_of, vs)), parts, self.loaders):
            windows = (window for own in part for window in own)
            rows: list[Any] = []
            while batch := list(islice(windows, size)):
                rows += self.outputs(batch, reading).cpu()
            remaining = iter(rows)
            # Not in PyTorch's aligned memory: each small block kept there splits a large free one.
            readings += [
                Readings(
                    np.array([row.numpy() for row in islice(remaining, len(own))]),
                    np.concatenate([window[QUALITY].numpy() for window in own]),
                )
                if own
                else None
                for own in part
            ]
        return readings
