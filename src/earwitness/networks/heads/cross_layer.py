"""Cross-layer attention and attentive statistics pooling (after arXiv 2610.08844)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from earwitness.errors import UsageError
from earwitness.models.head_settings import CrossLayerSettings
from earwitness.models.taps import SPARSE_STEP
from earwitness.networks.heads.head import Features, Head
from earwitness.networks.heads.pooled import FRAMED_WINDOWS, Standardiser

VARIANCE_FLOOR = 1e-6
WEIGHTING_WIDTH = 256
ADAPTER_WIDTH = 128


class Dsu(nn.Module):
    """Redraws each item's mean and deviation over time (Li et al., arXiv 2202.03958)."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, frames: Tensor) -> Tensor:
        """`[batch, frames, width]`. One item, or one frame, has no spread to draw from."""
        if not self.training or min(frames.shape[:2]) < 2 or torch.rand(()) >= self.probability:
            return frames
        frames = frames.float()
        mean, deviation = frames.mean(dim=1, keepdim=True), _deviation(frames, dim=1)
        new_mean, new_deviation = (
            value + torch.randn_like(value) * _deviation(value, dim=0)
            for value in (mean, deviation)
        )
        return torch.addcmul(new_mean, frames - mean, new_deviation / deviation)


def _deviation(values: Tensor, dim: int) -> Tensor:
    return (values.var(dim, keepdim=True) + VARIANCE_FLOOR).sqrt()


class AttentionWeighting(nn.Module):
    """Layer means `[batch, layers, width]` to logits `[batch, 1, layers]`."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.logit = nn.Linear(width, 1)

    def forward(self, means: Tensor) -> Tensor:
        logits: Tensor = self.logit(self.attention(means, means, means, need_weights=False)[0])
        return logits.mT


class MlpWeighting(nn.Module):
    """Layer means to logits `[batch, 2, layers]`: for the keys, and for the values."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.network = _mlp(width, WEIGHTING_WIDTH, 2 * layers)

    def forward(self, means: Tensor) -> Tensor:
        logits: Tensor = self.network(means.mean(dim=1))
        return logits.view(means.shape[0], 2, -1)


def _mlp(before: int, hidden: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Linear(before, hidden), nn.ReLU(), nn.Linear(hidden, after))


def attentive_statistics(logits: Tensor, values: Tensor) -> Tensor:
    """`[batch, frames, heads]` and `[batch, frames, width]` to every head's mean and deviation."""
    # A difference of squares loses too much in half precision.
    with torch.autocast(values.device.type, enabled=False):
        weights, values = logits.float().softmax(dim=1).mT, values.float()
        mean = weights @ values
        variance = (weights @ values.square() - mean.square()).clamp(min=VARIANCE_FLOOR)
        return torch.cat([mean, variance.sqrt()], dim=-1).flatten(1)


class CrossLayerHead(Head):
    def __init__(self, settings: CrossLayerSettings, layers: int, width: int) -> None:
        super().__init__()
        if settings.weighting == "attention" and width % settings.layer_heads:
            raise UsageError(f"layer_heads must divide the encoder's width, {width}")
        compression, size = settings.compression, settings.embedding
        self.standardise = Standardiser(layers, 1, width) if settings.standardise else nn.Identity()
        self.priming_windows = FRAMED_WINDOWS * settings.standardise
        self.weighting = (
            AttentionWeighting(width, settings.layer_heads)
            if settings.weighting == "attention"
            else MlpWeighting(width, layers)
        )
        self.attention = nn.Sequential(
            nn.Linear(width, compression),
            nn.Dropout(settings.dropout),
            nn.Linear(compression, settings.heads),
        )
        self.values = nn.Sequential(
            Dsu(settings.dsu if settings.dsu_on == "values" else 0),
            nn.Linear(width, compression),
            Dsu(settings.dsu if settings.dsu_on == "compressed-values" else 0),
            nn.Dropout(settings.dropout),
        )
        self.embedding = nn.Sequential(
            nn.Linear(2 * settings.heads * compression, size),
            nn.LayerNorm(size),
            nn.Dropout(settings.dropout),
        )
        self.adapter = _mlp(size, ADAPTER_WIDTH, size) if settings.adapter else None
        self.classifier = _mlp(size, size, 2) if settings.mlp else nn.Linear(size, 2)

    def prime(self, sample: Iterable[Features], classes: Tensor) -> None:
        assert isinstance(self.standardise, Standardiser)
        frames = [group.layers[:, :, ::SPARSE_STEP].transpose(1, 2) for group in sample]
        self.standardise.fit(torch.cat([group.flatten(0, 1) for group in frames])[:, :, None])

    def forward(self, features: Features) -> Tensor:
        layers = self.standardise(features.layers)
        weights = self.weighting(layers.mean(dim=2)).softmax(dim=-1)
        streams = (weights @ layers.flatten(2)).unflatten(2, layers.shape[2:])
        pooled = attentive_statistics(self.attention(streams[:, 0]), self.values(streams[:, -1]))
        embedding = self.embedding(pooled)
        if self.adapter is not None:
            embedding = embedding + self.adapter(embedding)
        logits: Tensor = self.classifier(embedding)
        return logits
