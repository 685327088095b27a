"""A recipe: everything that decides a training run but the data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from earwitness.audio.windows import Windowing
from earwitness.evaluation.calibration import Targets
from earwitness.extensions import registered
from earwitness.models.config import Stretches
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.head_settings import KINDS, AnyHead
from earwitness.settings import Options, Settings, added, overridden, read_toml
from earwitness.training.augmentation import AugmentSettings

BUILT_IN = Path(__file__).with_name("recipes")


class DataSettings(Settings):
    crop: Literal["start", "random"] = "start"
    copies: PositiveInt = 1
    """Views of each clip; with `crops`, the most."""
    crops: NonNegativeInt = 0
    """If set, draw this many views in balance (detection), or for each speaker."""
    speeds: tuple[Annotated[float, Field(ge=0.5, le=2)], ...] = Field((1.0,), min_length=1)
    """A speaker at each speed is a speaker of their own."""
    weights: tuple[PositiveFloat, ...] = ()
    """For each training manifest, how often an epoch goes through it."""
    folds: NonNegativeInt = 0
    """Without development data, hold out generators and speakers in this many folds."""
    frames: PositiveInt | None = None
    """Train on this many of each cached window's frames, drawn anew each time."""


class OptimiserSettings(Settings):
    """AdamW."""

    rate: PositiveFloat = 1e-3
    fusion_rate: PositiveFloat | None = None
    encoder_rate: PositiveFloat | None = None
    prompt_rate: PositiveFloat | None = added(None)
    weight_decay: NonNegativeFloat = 0.01
    clip_norm: PositiveFloat | None = None
    schedule: Literal["constant", "halving", "cosine"] = "constant"
    halving_epochs: PositiveInt = 10
    warm_up_steps: NonNegativeInt = 0
    """Or a tenth of the run, if that is fewer."""


class LossSettings(Settings):
    bonafide_weight: PositiveFloat = 1
    """Against 1 for a fake."""
    smoothing: float = Field(0, ge=0, lt=1)
    margin: NonNegativeFloat | None = None
    """For speakers: an additive margin on cosines, in place of a plain linear classifier."""
    scale: PositiveFloat = 30
    name: str | None = added(None)
    """Of a registered loss, which takes `options` and the place of all the above."""
    options: Options = added(())


class CacheSettings(Settings):
    enabled: bool = True
    folder: Path | None = None
    gigabytes: PositiveFloat = 50
    memory_gigabytes: NonNegativeFloat = 0
    """How much of the features to keep in memory as well."""


class WarmStart(Settings):
    model: str | None = None
    """A trained model. Without one, `recipe` is trained first, on the same data."""
    recipe: str | None = None
    epochs: PositiveInt | None = None
    """For that first run, in place of its own."""
    parts: Literal["fusion", "all"] = "all"


class CalibrationSettings(Settings):
    targets: Targets | None = None
    conditions: bool = False
    """Allow for duration and, in a detector, for bandwidth and noise."""
    splice_prior: float = Field(0, ge=0, lt=1)
    long_gain: float = added(0, ge=0, le=10)
    stretches: Stretches | None = added(None)
    cohort_top: NonNegativeInt = 0
    likeness: float = added(0, ge=0, lt=1)
    """For speakers: how much of two recordings' unusual likeness is taken off their score."""
    growth: PositiveFloat | None = added(None)
    channels: NonNegativeInt = added(0)
    """Hear each development clip through this many channels too, drawn from `augment`. Speakers
    share each channel. The thresholds then meet `targets` in the worst case, not on average."""


class Recipe(Settings):
    name: str = "model"
    task: Literal["detection", "speaker"] = "detection"
    seed: NonNegativeInt = 42
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 32
    """Windows for each optimiser step, over all processes."""
    accumulation: PositiveInt = 1
    """Each process takes its share of a batch in this many parts, to save memory."""
    checkpointing: bool = False
    """Recompute the encoder's activations in the backward pass, to save memory."""
    stored_as: Literal["float32", "float16"] = "float32"
    keep: Literal["best", "last"] = "best"
    encoder: EncoderSettings = EncoderSettings()
    windows: Windowing = Windowing()
    head: AnyHead
    data: DataSettings = DataSettings()
    augment: AugmentSettings = AugmentSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    loss: LossSettings = LossSettings()
    cache: CacheSettings = CacheSettings()
    warm_start: WarmStart = WarmStart()
    calibration: CalibrationSettings = CalibrationSettings()

    @field_validator("head")
    @classmethod
    def _scaled(cls, head: AnyHead) -> AnyHead:
        if head.kind not in KINDS and head.kind not in registered("head"):
            kinds = ", ".join([*KINDS, *registered("head")])
            raise ValueError(f"no kind of head is called {head.kind!r}; there are {kinds}")
        unsaid = set(head.scalings) - head.model_fields_set
        return head.model_copy(update=dict.fromkeys(unsaid, True))

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.data.folds == 1:
            raise ValueError("data.folds must be 0, or at least 2")
        if self.task == "detection" and self.data.speeds != (1.0,):
            raise ValueError("data.speeds is for speakers; a detector has augment.speed")
        outputs = getattr(self.head, "outputs", None if self.head.kind == "mean" else 2)
        if (outputs == 2) != (self.task == "detection"):
            raise ValueError("a detector's head needs two outputs, and a speaker's head more")
        sketch = getattr(self.head, "sketch", 0)
        if self.calibration.likeness and not sketch:
            raise ValueError("calibration.likeness needs head.sketch")
        if sketch and self.task == "detection":
            raise ValueError("head.sketch is for speakers")
        if getattr(self.head, "novelty", 0) and self.task == "speaker":
            raise ValueError("head.novelty is for detectors")
        return self

    @property
    def cached(self) -> bool:
        return self.cache.enabled and self.encoder.frozen

    def first_stage(self) -> "Recipe | None":
        """The run that this one is warm-started from, if it has yet to be trained."""
        if self.warm_start.model or not self.warm_start.recipe:
            return None
        first = load_recipe(self.warm_start.recipe)
        shared = ("seed", "batch_size", "accumulation", "checkpointing", "windows", "data")
        head = {
            key: value
            for key, value in self.head
            if key != "kind" and key in self.head.model_fields_set & set(dict(first.head))
        }
        return first.model_copy(
            update={key: getattr(self, key) for key in (*shared, "augment", "cache")}
            | {
                "epochs": self.warm_start.epochs or first.epochs,
                "encoder": self.encoder.model_copy(
                    update={"tuned_layers": first.encoder.tuned_layers}
                ),
                "head": first.head.model_copy(update=head),
                "warm_start": WarmStart(),
            }
        )


def load_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A TOML file or a built-in name, with dotted keys set. `epochs` also sets a first stage's."""
    overrides = dict(overrides or {})
    data = {"name": Path(name).stem} | read_toml(name, BUILT_IN)
    if "epochs" in overrides and "warm_start" in data:
        overrides.setdefault("warm_start.epochs", overrides["epochs"])
    head = data.get("head")
    if isinstance(head, dict) and overrides.get("head.kind", head.get("kind")) != head.get("kind"):
        data["head"] = {}  # the old kind's sizes mean nothing to the new one
    return Recipe.parse(overridden(data, overrides), name)
