"""Settings of the small heads for frozen features. Reading them needs no PyTorch."""

from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from earwitness.models.heads.published import Dropout
from earwitness.models.heads.settings import Form, HeadSettings

if TYPE_CHECKING:
    from earwitness.models.heads.base import Head


class PooledSettings(HeadSettings):
    """A linear map, or one hidden layer, on each layer's mean and deviation over time."""

    form: ClassVar[Form] = "statistics"

    kind: Literal["pooled"] = "pooled"
    hidden: NonNegativeInt = 0
    dropout: Dropout = 0
    outputs: PositiveInt = 2
    """2 for a detector; the embedding's size for speakers."""
    shrinkage: PositiveFloat | None = None
    """If set, a linear head starts from discriminant analysis, with this added to the variances
    within a class. Over all classes, each input's variance is 1."""

    @model_validator(mode="after")
    def _discriminants_are_linear(self) -> Self:
        if self.hidden and self.shrinkage:
            raise ValueError("shrinkage is for a head without a hidden layer")
        return self

    def build(self, layers: int, width: int) -> "Head":
        from earwitness.models.heads.pooled import PooledHead

        return PooledHead(self, layers, width)


class UnitsSettings(HeadSettings):
    """A linear map on the hidden units of W2V-BERT's feed-forward modules, pooled over time."""

    form: ClassVar[Form] = "units"

    kind: Literal["units"] = "units"
    dropout: Dropout = 0
    outputs: PositiveInt = 2

    def build(self, layers: int, width: int) -> "Head":
        from earwitness.models.heads.pooled import UnitsHead

        return UnitsHead(self, layers, width)


class FramewiseSettings(HeadSettings):
    """Two hidden layers on every fourth frame, then their mean and deviation over time."""

    form: ClassVar[Form] = "sparse"

    kind: Literal["framewise"] = "framewise"
    hidden: PositiveInt = 128
    dropout: Dropout = 0.2
    """Of whole input channels, for all of a window's frames."""
    outputs: PositiveInt = 2

    def build(self, layers: int, width: int) -> "Head":
        from earwitness.models.heads.framewise import FramewiseHead

        return FramewiseHead(self, layers, width)


class MeanSettings(HeadSettings):
    """No weights: the mean over time of the last layer in training, and of `layers` afterwards."""

    form: ClassVar[Form] = "statistics"

    kind: Literal["mean"] = "mean"
    layers: tuple[int, ...] = (-4, -3, -2, -1)

    def build(self, layers: int, width: int) -> "Head":
        from earwitness.models.heads.pooled import MeanHead

        return MeanHead()
