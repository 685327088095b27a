"""What is read off one pass through an encoder, for heads and for the feature cache alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor

from earwitness.audio import quality
from earwitness.audio.cqcc import Cqcc
from earwitness.encoders.base import Encoded
from earwitness.errors import UsageError
from earwitness.models.heads.base import Features
from earwitness.models.heads.published import FusedSettings
from earwitness.models.heads.settings import Form, HeadSettings

SPARSE_STEP = 4
HALVES = "halves"
"""A preset of `units`: the rows of the whole window, then those of each half."""


@dataclass(frozen=True)
class Tap:
    form: Form | Literal["cqcc", "quality"]
    layers: tuple[int, ...] = ()
    """From 1."""
    preset: Any = None

    @property
    def name(self) -> str:
        return "-".join(map(str, [self.form, *self.layers, *filter(None, [self.preset])]))

    def read(self, waveforms: Tensor, encoded: Encoded) -> Tensor:
        """`[batch, frames, size]` in float32, from the waveforms and their encoding."""
        layers = [encoded.layers[layer - 1].float() for layer in self.layers]
        match self.form:
            case "frames":
                return layers[0]
            case "sparse":
                return layers[0][:, ::SPARSE_STEP]
            case "layer-mean":
                return sum(layers[1:], layers[0]) / len(layers)
            case "statistics":
                return statistics(layers[0])
            case "units":
                modules = encoded.units[self.layers[0]]
                pooled = [_pooled(units.float(), self.preset == HALVES) for units in modules]
                return torch.cat(pooled, 2).flatten(1, 2)
            case "cqcc":
                return _cqcc(self.preset).forward(waveforms, encoded.layers[0].shape[1])
            case "quality":
                return quality.measure(waveforms)[:, None]


QUALITY = Tap("quality")
_cqcc = cache(Cqcc)


def statistics(frames: Tensor) -> Tensor:
    """From `[batch, frames, size]` to `[batch, 2, size]`: the mean, then the deviation."""
    mean = frames.mean(1, keepdim=True)
    variance = (frames - mean).square().mean(1, keepdim=True)
    return torch.cat([mean, (variance + 1e-8).sqrt()], 1)


def _pooled(frames: Tensor, halves: bool) -> Tensor:
    """`statistics` of each span, `[batch, spans, 2, size]`. As products, all take one reading."""
    steps = torch.arange(frames.shape[1], device=frames.device)
    late = 2 * steps >= frames.shape[1]
    spans = torch.stack([steps >= 0, ~late, late][: 3 if halves else 1]).float()
    weights = (spans / spans.sum(1, keepdim=True)).expand(frames.shape[0], -1, -1)
    mean = weights @ frames
    variance = weights @ (frames * frames) - mean * mean
    return torch.stack([mean, variance.clamp(min=1e-8).sqrt()], 2)


def layers_of(head: HeadSettings, depth: int) -> tuple[int, ...]:
    """The layers that a head reads. "The last four" of a shallower encoder are all of them."""
    if any(layer == 0 or layer > depth for layer in head.layers):
        raise UsageError(f"head.layers {list(head.layers)}: encoder.depth keeps 1 to {depth}")
    chosen = {layer if layer > 0 else max(1, depth + 1 + layer) for layer in head.layers}
    return tuple(sorted(chosen or range(1, depth + 1)))


def taps_of(head: HeadSettings, depth: int) -> tuple[Tap, ...]:
    layers = layers_of(head, depth)
    taps = [Tap(head.form, (layer,)) for layer in layers]
    if head.form == "layer-mean":
        taps = [Tap(head.form, layers)]
    if isinstance(head, FusedSettings) and head.cqcc != "none":
        taps.append(Tap("cqcc", preset=head.cqcc))
    return tuple(taps)


def as_features(taps: Sequence[Tap], values: Mapping[Tap, Tensor]) -> Features:
    cqcc = [values[tap] for tap in taps if tap.form == "cqcc"]
    return Features(torch.stack([values[tap] for tap in taps if tap.layers], 1).float(), *cqcc)
