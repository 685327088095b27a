"""From a short name, hub id or folder to an encoder in PyTorch."""

import importlib
from typing import Any

from earwitness.encoders.interface import Encoder
from earwitness.errors import UsageError
from earwitness.extensions import registered
from earwitness.extras import needing
from earwitness.pretrained.sources import EncoderSource, resolve

__all__ = ["load_encoder", "resolve"]


def load_encoder(source: EncoderSource | str, depth: int | None = None) -> Encoder:
    """The first `depth` layers (all, if `None`): frozen, float32 and on the CPU."""
    source = resolve(source) if isinstance(source, str) else source
    depth = source.layers if depth is None else depth
    if not 1 <= depth <= source.layers:
        raise UsageError(f"{source.name}: the depth must be from 1 to {source.layers}, not {depth}")
    family: Any
    if source.family.startswith("registered "):
        family = registered("encoder")[source.family.removeprefix("registered ")]
    else:
        with needing("encoders", source.name):
            family = importlib.import_module(
                f"earwitness.encoders.{source.family.replace('-', '_')}"
            )
    encoder: Encoder = family.load(source.name, source.revision, depth)
    return encoder.requires_grad_(False).eval()
