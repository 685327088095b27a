"""What a run trains on and what it holds out, before any audio is read."""

from collections.abc import Sequence
from dataclasses import dataclass

from earwitness.corpora.manifest import Clip
from earwitness.errors import UsageError
from earwitness.training.augmentation import AugmentSettings
from earwitness.training.folds import assign_folds
from earwitness.training.recipe import Recipe
from earwitness.training.sampling import balanced, by_speaker
from earwitness.training.views import View


@dataclass(frozen=True)
class Split:
    """One head is trained on each split."""

    train: Sequence[View]
    repeats: Sequence[float]
    """How often an epoch goes through each training view."""
    dev: Sequence[View]

    def keeping(self, usable: set[View]) -> "Split":
        kept = [n for n, view in enumerate(self.train) if view in usable]
        dev = [view for view in self.dev if view in usable]
        return Split([self.train[n] for n in kept], [self.repeats[n] for n in kept], dev)


def plan(recipe: Recipe, manifests: Sequence[Sequence[Clip]], dev: Sequence[Clip]) -> list[Split]:
    weights = recipe.data.weights or [1.0] * len(manifests)
    if len(weights) != len(manifests):
        raise UsageError(f"data.weights has {len(weights)} values for {len(manifests)} manifests")
    weight_of = {clip: w for clips, w in zip(manifests, weights, strict=True) for clip in clips}
    clips = [clip for clips in manifests for clip in clips]
    views = _views(recipe, clips)

    def split(train: list[View], held_out: list[View]) -> Split:
        return Split(train, [weight_of[view.clip] for view in train], held_out)

    if dev:
        return [split(views, heard_through_channels(recipe, dev))]
    if not recipe.data.folds:
        if recipe.keep == "best":
            raise UsageError(f"{recipe.name}: needs development data (--dev), or data.folds")
        return [split(views, [])]
    fold_of = assign_folds(clips, recipe.data.folds)
    # Detectors are averaged over the folds. Embeddings and tuned encoders cannot be.
    ensemble = recipe.task == "detection" and recipe.encoder.frozen

    def held_out(fold: int) -> list[View]:
        own = [view for view in views if fold_of[view.clip] == fold and view.speed == 1]
        # An embedding improves with length, so its calibration has to see whole clips too.
        whole = [View(view.clip) for view in own if view.copy == 0 and recipe.task == "speaker"]
        return own + whole[::2]

    return [
        split([view for view in views if fold_of[view.clip] != fold], held_out(fold))
        for fold in range(recipe.data.folds if ensemble else 1)
    ]


def heard_through_channels(recipe: Recipe, dev: Sequence[Clip]) -> list[View]:
    """Thresholds should hold through the channels that the model is meant for."""
    settings, views = recipe.calibration, [View(clip) for clip in dev]
    if not settings.channels:
        degraded = settings.conditions and recipe.augment != AugmentSettings()
        return views + [View(clip, 0) for clip in dev if degraded]
    shared = recipe.task == "speaker"
    return views + [
        View(clip, channel=turn if shared else turn * len(dev) + n)
        for turn in range(settings.channels)
        for n, clip in enumerate(dev)
    ]


def _views(recipe: Recipe, clips: Sequence[Clip]) -> list[View]:
    data = recipe.data
    if not data.crops:
        return [View(c, copy, s) for s in data.speeds for copy in range(data.copies) for c in clips]
    if recipe.task == "speaker":
        return by_speaker(clips, data.crops, data.copies, data.speeds)
    return balanced(clips, data.crops, data.copies)
