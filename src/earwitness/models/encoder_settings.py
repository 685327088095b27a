"""Which encoder a recipe or a model uses, and which of its parts learn."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from earwitness.errors import UsageError
from earwitness.pretrained.sources import resolve
from earwitness.settings import Settings


class PromptSettings(Settings):
    plain: NonNegativeInt = 6
    wavelet: NonNegativeInt = 4
    dropout: float = Field(0.1, ge=0, lt=1)


class EncoderSettings(Settings):
    name: str = "w2v-bert-2.0"
    """A short name, hub id or folder."""
    revision: str | None = None
    depth: PositiveInt | None = None
    """Layers kept; all if absent."""
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    prompts: PromptSettings | None = None
    tuned_layers: NonNegativeInt | Literal["all"] = 0
    """How many of the top layers learn; `all` includes the front end."""

    @property
    def frozen(self) -> bool:
        """Whether the output for a window never changes, and so can be cached and shared."""
        return self.prompts is None and not self.tuned_layers

    def pinned(self) -> "EncoderSettings":
        """With the hub id, revision and depth spelt out."""
        source = resolve(self.name, self.revision)
        depth = self.depth or source.layers
        if depth > source.layers:
            raise UsageError(
                f"encoder.depth is {depth}, but {self.name} has {source.layers} layers"
            )
        update = {"name": source.name, "revision": source.revision, "depth": depth}
        return self.model_copy(update=update)
