"""What differs between learning to detect fakes and learning to tell speakers apart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from earwitness.errors import DataError
from earwitness.evaluation.metrics import eer
from earwitness.extensions import built
from earwitness.models.readings import Readings
from earwitness.models.speaker_scores import compare
from earwitness.training.losses import DetectionLoss, SpeakerLoss
from earwitness.training.plan import Split
from earwitness.training.recipe import Recipe
from earwitness.training.views import View

PAIRS_DRAWN = 60_000


def scored(
    views: Sequence[View], readings: Sequence[Readings | None]
) -> tuple[list[View], list[Readings]]:
    """Without the views that had too little speech."""
    kept = [(view, found) for view, found in zip(views, readings, strict=True) if found]
    return [view for view, _ in kept], [found for _, found in kept]


class Task:
    def __init__(self, recipe: Recipe, split: Split) -> None:
        self.recipe, self.split = recipe, split
        self.detects = recipe.task == "detection"
        names = [self._class_of(view) for view in split.train]
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        self.classes = np.array([numbers[name] for name in names])
        if len(numbers) < 2:
            need = "bonafide and spoof clips" if self.detects else "two speakers or more"
            raise DataError(f"training needs {need}, each with some speech")
        weight = recipe.loss.bonafide_weight if self.detects else 1
        self.weights = np.where(self.classes == 1, weight, 1)
        if split.dev:
            self._trials(split.dev)

    def new_loss(self, outputs: int) -> nn.Module:
        settings, classes = self.recipe.loss, int(self.classes.max()) + 1
        if settings.name:
            own: nn.Module = built(
                "loss", settings.name, outputs, classes, options=dict(settings.options)
            )
            return own
        return DetectionLoss(settings) if self.detects else SpeakerLoss(settings, outputs, classes)

    @property
    def chance_loss(self) -> float:
        """Of a head that favours no class. Nothing is known of a registered loss."""
        settings = self.recipe.loss
        handicap = 0 if self.detects else settings.scale * (settings.margin or 0)
        return math.inf if settings.name else math.log(self.classes.max() + 1) + handicap

    def error_rate(self, readings: Sequence[Readings | None]) -> float:
        views, found = scored(self.split.dev, readings)
        pairs, positive = self._trials(views)
        if pairs is None:
            scores = np.array([np.average(one.raw_scores, weights=one.seconds) for one in found])
        else:
            scores = compare(np.array([one.embedding() for one in found]), pairs, None, 0)
        return eer(scores[positive], scores[~positive])

    def _class_of(self, view: View) -> tuple[object, ...]:
        if self.detects:
            return (view.clip.label == "bonafide",)
        return view.clip.speaker, view.speed

    def _trials(self, views: Sequence[View]) -> tuple[NDArray[np.intp] | None, NDArray[np.bool_]]:
        """The pairs, for speakers, and which trials are positive. Both classes must occur."""
        pairs, positive = (None, are_human(views)) if self.detects else speaker_trials(views)
        if min(positive.sum(), (~positive).sum()) < 2:
            need = "bonafide and two spoof clips"
            if not self.detects:
                need = "same-speaker pairs from different sessions, and several speakers"
            raise DataError(f"the development data need at least two {need}, with speech")
        return pairs, positive


def are_human(views: Sequence[View]) -> NDArray[np.bool_]:
    return np.array([view.clip.label == "bonafide" for view in views], bool)


def speaker_trials(views: Sequence[View]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Index pairs, and which are targets. A target's two sides never share a clip or a session.

    Non-targets come from one corpus where they can, since telling corpora apart is no skill. Of
    views with several channels, about half of them share one.
    """
    rng = np.random.default_rng(0)
    speakers = _numbered([view.clip.speaker for view in views])
    corpora = corpus_numbers(views)
    channels = _numbered([str(view.channel) for view in views])
    sessions = _numbered(
        [v.clip.columns.get("session") or f"{v.clip.path}{v.clip.span}" for v in views]
    )

    def pairs_within(groups: NDArray[np.intp], draws: int) -> NDArray[np.intp]:
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)
        first = np.resize(order, draws)
        second = order[(sizes.cumsum() - sizes)[groups[first]] + rng.integers(sizes[groups[first]])]
        return np.unique(np.sort(np.column_stack([first, second])), axis=0)

    if not views:
        return np.zeros((0, 2), np.intp), np.zeros(0, bool)
    targets, count = pairs_within(speakers, PAIRS_DRAWN), channels.max() + 1
    targets = targets[np.diff(sessions[targets])[:, 0] != 0]
    for groups in corpora, np.zeros_like(corpora):
        others = pairs_within(groups, PAIRS_DRAWN * count)
        if count > 1:
            sharing = pairs_within(groups * count + channels, PAIRS_DRAWN * count)
            others = np.unique(np.concatenate([others, sharing]), axis=0)
        if len(others := others[np.diff(speakers[others])[:, 0] != 0]) > 1:
            break
    return np.concatenate([targets, others]), np.arange(len(targets) + len(others)) < len(targets)


def corpus_numbers(views: Sequence[View]) -> NDArray[np.intp]:
    return _numbered([view.clip.columns.get("corpus", "") for view in views])


def _numbered(names: Sequence[Any]) -> NDArray[np.intp]:
    return np.unique(names, return_inverse=True)[1]
