"""How each kind of head is described in recipes and model folders."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from earwitness.settings import Options, Settings, added

Form = Literal["frames", "sparse", "layer-mean", "statistics", "units"]
"""Each layer's frames; every fourth of them; the layers' mean; each layer pooled over time; or the
hidden units of its two feed-forward modules, pooled."""
POOLED_ROWS = {"statistics": 2, "units": 8}
"""What the pooled forms have in place of frames: means and deviations."""


Dropout = Annotated[float, Field(ge=0, lt=1)]


class HeadSettings(Settings):
    """Subclasses add `kind: Literal[...]` and their own sizes."""

    form: ClassVar[Form] = "frames"
    scalings: ClassVar[tuple[str, ...]] = ()
    """Switches without which the head learns badly. They are off in a stored model that does not
    name them, and on in a recipe that does not."""

    layers: tuple[int, ...] = ()
    """Layers read, from 1, or back from -1 for the last one kept. Empty means all."""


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


class UnitsSettings(HeadSettings):
    """A linear map on the hidden units of W2V-BERT's feed-forward modules, pooled over time."""

    form: ClassVar[Form] = "units"

    kind: Literal["units"] = "units"
    dropout: Dropout = 0
    outputs: PositiveInt = 2
    means: bool = added(True)
    """Read the units' means as well as their deviations."""
    shrinkage: PositiveFloat | None = added(None)
    """As for a `pooled` head."""
    sketch: NonNegativeInt = added(0)
    """End each embedding with this many sums of all the inputs, for `calibration.likeness`."""
    novelty: NonNegativeInt = added(0)
    """Keep this many directions in which the training windows vary, and shrink the scores of a
    window that lies far outside them."""


class FramewiseSettings(HeadSettings):
    """Two hidden layers on every fourth frame, then their mean and deviation over time."""

    form: ClassVar[Form] = "sparse"

    kind: Literal["framewise"] = "framewise"
    hidden: PositiveInt = 128
    dropout: Dropout = 0.2
    """Of whole input channels, for all of a window's frames."""
    outputs: PositiveInt = 2


class MeanSettings(HeadSettings):
    """No weights: the mean over time of the last layer in training, and of `layers` afterwards."""

    form: ClassVar[Form] = "statistics"

    kind: Literal["mean"] = "mean"
    layers: tuple[int, ...] = (-4, -3, -2, -1)


class FusedSettings(HeadSettings):
    """The front end that MHFA and AASIST share: encoder frames fused with CQCC."""

    form: ClassVar[Form] = "layer-mean"
    scalings: ClassVar[tuple[str, ...]] = ("fusion_norm", "cqcc_norm")

    layers: tuple[int, ...] = (-4, -3, -2, -1)
    normalise: bool = True
    """Apply a LayerNorm without affine terms, times `scale`, to the encoder's frames."""
    scale: PositiveFloat = 700
    cqcc: Literal["default", "baseline-2021", "none"] = "default"
    fusion_width: Annotated[int, Field(ge=3)] = 128
    fusion_heads: PositiveInt = 4
    fusion_dropout: Dropout = 0.1
    fusion_query: Literal["encoder", "cqcc"] = "encoder"
    """The stream that attends to the other, and to which the result is added."""
    fusion_norm: bool = False
    """Apply a LayerNorm to the fused stream. A recipe does unless it says otherwise."""
    cqcc_norm: bool = added(False)
    """Standardise each CQCC by the training data. A recipe does unless it says otherwise."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.fusion_width % self.fusion_heads:
            raise ValueError("fusion_width must be a multiple of fusion_heads")
        return self


class MhfaSettings(FusedSettings):
    kind: Literal["mhfa"] = "mhfa"
    compression: PositiveInt = 64
    heads: PositiveInt = 8
    embedding: PositiveInt = 128
    dropout: Dropout = 0.2
    dropout_on: Literal["embedding", "pooled"] = "embedding"


class AasistSettings(FusedSettings):
    kind: Literal["aasist"] = "aasist"
    score: Literal["bonafide-logit", "difference"] = "bonafide-logit"


class CrossLayerSettings(HeadSettings):
    scalings: ClassVar[tuple[str, ...]] = ("standardise",)

    kind: Literal["cross-layer"] = "cross-layer"
    standardise: bool = added(False)
    """Give each layer's channels the training data's zero mean and unit variance."""
    weighting: Literal["attention", "mlp"] = "attention"
    """Layer weights from self-attention, or from an MLP (apart for keys and values)."""
    layer_heads: PositiveInt = 4
    compression: PositiveInt = 128
    heads: PositiveInt = 4
    embedding: PositiveInt = 256
    dropout: Dropout = 0.1
    dsu: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The probability that a training batch has its feature statistics perturbed."""
    dsu_on: Literal["values", "compressed-values"] = "values"
    adapter: bool = False
    mlp: bool = False


class RegisteredSettings(HeadSettings):
    """A head of another package; see `earwitness.extensions`."""

    kind: str
    reads: Literal["frames", "layer-mean", "statistics"] = "frames"
    outputs: PositiveInt = 2
    options: Options = ()

    @property
    def form(self) -> Form:  # type: ignore[override]
        return self.reads


KINDS = ("pooled", "units", "framewise", "mean", "mhfa", "aasist", "cross-layer")


def _tag(head: Any) -> str | None:
    kind = head.get("kind") if isinstance(head, dict) else getattr(head, "kind", None)
    return None if not isinstance(kind, str) else kind if kind in KINDS else "registered"


AnyHead = Annotated[
    Annotated[PooledSettings, Tag("pooled")]
    | Annotated[UnitsSettings, Tag("units")]
    | Annotated[FramewiseSettings, Tag("framewise")]
    | Annotated[MeanSettings, Tag("mean")]
    | Annotated[MhfaSettings, Tag("mhfa")]
    | Annotated[AasistSettings, Tag("aasist")]
    | Annotated[CrossLayerSettings, Tag("cross-layer")]
    | Annotated[RegisteredSettings, Tag("registered")],
    Discriminator(
        _tag, custom_error_type="kind", custom_error_message=f"needs a kind: {', '.join(KINDS)}"
    ),
]
