"""How a head is described in recipes and model folders. Reading this needs no PyTorch."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

from earwitness.settings import Settings

if TYPE_CHECKING:
    from earwitness.models.heads.base import Head

Form = Literal["frames", "sparse", "layer-mean", "statistics", "units"]
"""Each layer's frames; every fourth of them; the layers' mean; each layer pooled over time; or the
hidden units of its two feed-forward modules, pooled."""
POOLED_ROWS = {"statistics": 2, "units": 4}
"""What the pooled forms have in place of frames: a mean and a deviation of each source."""


class HeadSettings(Settings, ABC):
    """Subclasses add `kind: Literal[...]` and their own sizes."""

    form: ClassVar[Form] = "frames"

    layers: tuple[int, ...] = ()
    """Layers read, from 1, or back from -1 for the last one kept. Empty means all."""

    @abstractmethod
    def build(self, layers: int, width: int) -> "Head":
        """A new head for `Features.layers` of shape `[batch, layers, frames, width]`."""
