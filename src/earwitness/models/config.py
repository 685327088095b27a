"""The `config.json` of a model folder."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from earwitness.audio.windows import Windowing
from earwitness.evaluation.calibration import Adjustment, Calibration
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.head_settings import (
    AnyHead,
)
from earwitness.settings import Settings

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


class DetectorConfig(Settings):
    """A file's score is the calibrated, weighted sum of the members' scores."""

    members: tuple[Member, ...] = Field(min_length=1)
    calibration: Calibration = Calibration()


class SpeakerConfig(Settings):
    """A pair's score is the cosine, normalised against a cohort, adjusted, then calibrated.

    Its tensors start with `speaker.`.
    """

    network: NetworkConfig | Literal["onnx"]
    """`onnx` is the folder's `speaker.onnx`, in WeSpeaker's format."""
    cohort_top: NonNegativeInt = 0
    """How many of the nearest embeddings in the tensor `cohort` normalise a score."""
    adjustment: Adjustment = Adjustment()
    calibration: Calibration = Calibration()


class ModelConfig(Settings):
    format: Literal[1] = 1
    name: str
    detector: DetectorConfig | None = None
    speaker: SpeakerConfig | None = None
