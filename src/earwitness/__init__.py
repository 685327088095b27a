"""Tell whether a voice is human, and whether it is who it claims to be."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from earwitness.errors import EarwitnessError
    from earwitness.gallery.gallery import Gallery
    from earwitness.inference.detection import Detection, Finding, Turn, Voice, WindowScore
    from earwitness.inference.embeddings import Embedding
    from earwitness.inference.live import Event
    from earwitness.inference.matching import Match
    from earwitness.inference.model import Model, load
    from earwitness.inference.stream import Stream
    from earwitness.inference.verification import Verification

__all__ = [
    "Detection",
    "EarwitnessError",
    "Embedding",
    "Event",
    "Finding",
    "Gallery",
    "Match",
    "Model",
    "Stream",
    "Turn",
    "Verification",
    "Voice",
    "WindowScore",
    "load",
]
_HOMES = {
    "Detection": "inference.detection",
    "EarwitnessError": "errors",
    "Embedding": "inference.embeddings",
    "Verification": "inference.verification",
    "WindowScore": "inference.detection",
    "Stream": "inference.stream",
    "Gallery": "gallery.gallery",
    "Event": "inference.live",
    "Match": "inference.matching",
    "Finding": "inference.detection",
    "Turn": "inference.detection",
    "Voice": "inference.detection",
    "Model": "inference.model",
    "load": "inference.model",
}


def __getattr__(name: str) -> Any:
    """Imports wait for first use, since PyTorch takes seconds and evaluation does not need it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'earwitness' has no attribute {name!r}")
    return getattr(import_module(f"earwitness.{_HOMES[name]}"), name)
