"""What is read off one pass through an encoder, for heads and for the feature cache alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from earwitness.errors import UsageError
from earwitness.models.head_settings import Form, FusedSettings, HeadSettings

SPARSE_STEP = 4
STEP_FRAMES = 16  # 0.32 s
MODULES = (1, 2)
"""A conformer block's feed-forward modules."""


@dataclass(frozen=True)
class Tap:
    """Its value is `[batch, rows, size]`. The formulas here take NumPy's arrays or PyTorch's."""

    form: Form | Literal["cqcc", "quality", "steps"]
    layers: tuple[int, ...] = ()
    """From 1."""
    preset: Any = None

    @property
    def name(self) -> str:
        return "-".join(map(str, [self.form, *self.layers, *filter(None, [self.preset])]))

    def of_layers(self, layers: Sequence[Any], arrays: Any = np) -> Any:
        """From the outputs of its `layers`, each `[batch, frames, width]`."""
        match self.form:
            case "sparse":
                return layers[0][:, ::SPARSE_STEP]
            case "statistics":
                return statistics(layers[0], arrays)
        return sum(layers[1:], layers[0]) / len(layers) if len(layers) > 1 else layers[0]


QUALITY = Tap("quality")


def statistics(frames: Any, arrays: Any = np) -> Any:
    """From `[batch, frames, size]` to `[batch, 2, size]`: the mean, then the deviation."""
    mean = frames.mean(1)
    variance = ((frames - mean[:, None]) ** 2).mean(1)
    return arrays.stack([mean, (variance + 1e-8) ** 0.5], 1)


def whole_and_halves(units: Any, arrays: Any = np, spans: int = 3) -> Any:
    """From a `units` tap, `[..., 8, size]`, to `[..., spans, 4, size]`: the window, then halves.

    A span's rows are a mean and a deviation for each module. The tap has both halves' rows.
    """
    halves = units.reshape(*units.shape[:-2], -1, 2, 2, units.shape[-1])  # module, half, statistic
    early, late = halves[..., 0, :, :], halves[..., 1, :, :]
    mean, step = (early[..., 0, :] + late[..., 0, :]) / 2, (early[..., 0, :] - late[..., 0, :]) / 2
    variance = (early[..., 1, :] ** 2 + late[..., 1, :] ** 2) / 2 + step**2
    rows = arrays.stack([arrays.stack([mean, variance**0.5], -2), early, late][:spans], -4)
    return rows.reshape(*units.shape[:-2], spans, -1, units.shape[-1])


def steps_of(taps: Sequence[Tap]) -> list[Tap]:
    """The taps that pool the same units over each short step of a window, and not its halves."""
    return [Tap("steps", tap.layers) for tap in taps if tap.form == "units"]


def by_step(layers: Sequence[Any], arrays: Any = np) -> Any:
    """From each layer's `steps` tap, `[batch, 2 x steps x 2, size]`, to `unit_inputs`' spans."""
    batch, _, size = layers[0].shape
    rows = [one.reshape(batch, len(MODULES), -1, 2, size).swapaxes(1, 2) for one in layers]
    return arrays.stack(rows, 2).reshape(-1, len(layers), 2 * len(MODULES), size)


def unit_inputs(spans: Any, means: bool, arrays: Any = np) -> Any:
    """From `[batch, layers, 4, size]` to what a `units` head weighs: means and log deviations."""
    inputs = arrays.log(spans[:, :, 1::2] + 1e-3)
    inputs = arrays.concatenate([spans[:, :, ::2], inputs], 2) if means else inputs
    return inputs.reshape(inputs.shape[0], -1)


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
