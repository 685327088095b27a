"""What a head reads, and the interface that every head implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from earwitness.models.taps import Tap


class Features(NamedTuple):
    """A batch of windows of one length."""

    layers: Tensor
    """`[batch, layers, frames, width]`, float32. Statistics have two frames: mean and deviation."""
    cqcc: Tensor | None = None
    """`[batch, frames, 60]`, on the encoder's frames."""


def as_features(taps: Sequence[Tap], values: Mapping[Tap, Tensor]) -> Features:
    cqcc = [values[tap] for tap in taps if tap.form == "cqcc"]
    return Features(torch.stack([values[tap] for tap in taps if tap.layers], 1).float(), *cqcc)


class Head(nn.Module, ABC):
    priming_windows = 0
    """How large a sample `prime` wants."""

    @abstractmethod
    def forward(self, features: Features) -> Tensor:
        """A detector's logits, `[batch, 2]` with bona fide at 1, or embeddings, `[batch, size]`."""

    def prime(self, sample: Iterable[Features], classes: Tensor) -> None:
        """Take what is needed from a sample of the training data, before the first step."""

    def score(self, logits: Tensor) -> Tensor:
        return logits[:, 1] - logits[:, 0]

    def scores(self, features: Features) -> Tensor:
        """A detector's raw scores, as `Readings` holds them."""
        return self.score(self(features))

    def trust(self, features: Features) -> Tensor:
        """`[batch]`: the factor that is in `scores`, for a window that is unlike the training's."""
        return features.layers.new_ones(len(features.layers))

    def embeddings(self, features: Features) -> Tensor:
        """A speaker head's, as `Readings` holds them."""
        outputs: Tensor = self(features)
        return outputs
