"""The `config.json` of a model folder."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from earwitness.audio.windows import Windowing
from earwitness.evaluation.calibration import Adjustment, Calibration
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.head_settings import AnyHead
from earwitness.settings import Settings, added

FORMAT = 1


class NetworkConfig(Settings):
    """From windows to a score or an embedding. Its tensors are `heads.N.*` and `backbone.*`."""

    encoder: EncoderSettings
    windows: Windowing
    head: AnyHead
    heads: PositiveInt = 1
    """How many heads of this kind there are; their outputs are averaged."""
    recipe: dict[str, Any] = Field(default_factory=dict)
    """How it was trained. Kept as a record, and never read."""


class Member(Settings):
    """One network of a detector. Its tensors start with `detector.N.`."""

    network: NetworkConfig
    weight: float = 1
    adjustment: Adjustment = Adjustment()
    splice_prior: float = Field(0, ge=0, lt=1)
    """The share of fakes that are taken to be fake in one part only: a window or, with a
    `units` head, half of one."""
    long_gain: float = added(0, ge=0, le=10)
    """Chance averages out over many windows, so a long voice's score grows by up to this share."""


class Stretches(Settings):
    """How a part of a recording is judged. All three are in units of the raw score."""

    growth: PositiveFloat
    """The lowest of n human stretches lies about this much, times ln n, below a single one."""
    familiarity: PositiveFloat
    """What a second of speech gains by sounding just like a voice elsewhere in the recording."""
    allowance: float
    """Added to such a second's score, which is then below 0 in few short, real recordings."""


class DetectorConfig(Settings):
    """A file's score is the calibrated, weighted sum of the members' scores."""

    members: tuple[Member, ...] = Field(min_length=1)
    calibration: Calibration = Calibration()
    stretches: Stretches | None = added(None)
    """Without these, a stretch is held to the bound that any likelihood ratio meets."""


class SpeakerConfig(Settings):
    """A pair's score is the cosine, normalised against a cohort, adjusted, then calibrated.

    Its tensors start with `speaker.`.
    """

    network: NetworkConfig | Literal["onnx"]
    """`onnx` is the folder's `speaker.onnx`, in WeSpeaker's format."""
    taper: Literal["hamming", "povey"] = added("hamming")
    """Of that graph's filterbank. With `povey`, its samples are not scaled to 16 bits either."""
    cohort_top: NonNegativeInt = 0
    """How many of the nearest embeddings in the tensor `cohort` normalise a score."""
    likeness: float = added(0, ge=0, lt=1)
    """Strangers who share a room, a line or their words sound alike. So where the cosine of two
    embeddings' sketches is unusually high, this share of the excess is taken off their score."""
    growth: PositiveFloat | None = added(None)
    """The best of n strangers has a raw score about this much, times the root of ln n, above one
    stranger's. Without it, a search is held to the bound that any likelihood ratio meets."""
    adjustment: Adjustment = Adjustment()
    calibration: Calibration = Calibration()

    @property
    def sketch(self) -> int:
        """How many values at the end of an embedding are its sketch."""
        return getattr(self.network.head, "sketch", 0) if self.network != "onnx" else 0

    @model_validator(mode="after")
    def _likeness_has_a_sketch(self) -> Self:
        if self.likeness and not self.sketch:
            raise ValueError("likeness needs a head with a sketch")
        return self


class ModelConfig(Settings):
    format: Literal[1] = 1
    name: str
    detector: DetectorConfig | None = None
    speaker: SpeakerConfig | None = None
