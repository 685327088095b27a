"""A shipped linear probe for what has happened to a window's sound. `tools/fit_conditions.py`
makes it."""

from functools import cache
from pathlib import Path

from safetensors.numpy import load

from earwitness.models.folder import Tensors
from earwitness.models.head_settings import UnitsSettings

NAMES = ("reverberant", "music", "noisy", "clipped", "overlapping_speech")
"""Of its outputs, each of which is above 0 where the condition is heard."""
HEAD = UnitsSettings(layers=(-2, -1), means=False, outputs=len(NAMES))
WEIGHTS = Path(__file__).with_name("conditions.safetensors")


@cache
def tensors() -> Tensors:
    return load(WEIGHTS.read_bytes())
