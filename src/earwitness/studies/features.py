"""Tasks that fill the feature cache: one pass for each encoder and clip, for all cells at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch

from earwitness.models.taps import QUALITY, Tap, taps_of
from earwitness.studies.identity import Viewers
from earwitness.studies.runner import Chore
from earwitness.training.cache import FeatureCache
from earwitness.training.recipe import Recipe
from earwitness.training.views import View

CPU = torch.device("cpu")
FEWEST_VIEWS_A_TASK = 16
TASKS_A_SLOT = 2


@dataclass(eq=False)
class Encoding:
    """All that the cells want of one frozen encoder, for one way of hearing clips."""

    recipe: Recipe
    viewers: Viewers
    taps: set[Tap] = field(default_factory=set)
    views: dict[View, None] = field(default_factory=dict)

    @cached_property
    def cache(self) -> FeatureCache:
        return _cache(self.recipe, self.viewers, CPU)

    @cached_property
    def missing(self) -> list[View]:
        """One view of each that the cache lacks; copies of a file under other names count once."""
        taps, by_key = {*self.taps, QUALITY}, {self.cache.key(view): view for view in self.views}
        return [
            view
            for key, view in by_key.items()
            if not all(self.cache.path(key, tap).exists() for tap in taps)
        ]

    @cached_property
    def bytes_a_view(self) -> float:
        return self.cache.estimate_bytes(list(self.views), self.taps) / len(self.views)

    @property
    def depth(self) -> int:
        return max(layer for tap in self.taps for layer in (1, *tap.layers))


class Encodings:
    def __init__(self, viewers: Viewers) -> None:
        self._viewers = viewers
        self._passes: dict[object, Encoding] = {}

    def want(self, recipe: Recipe, views: Iterable[View]) -> Encoding | None:
        """The pass that will serve `recipe`, unless its features are not cached."""
        if not recipe.cached:
            return None
        assert recipe.encoder.depth
        encoder = recipe.encoder.model_copy(update={"depth": None})
        key = encoder, recipe.cache.folder, self._viewers.of(recipe)
        found = self._passes.setdefault(key, Encoding(recipe, self._viewers))
        found.taps.update(taps_of(recipe.head, recipe.encoder.depth))
        found.views |= dict.fromkeys(views)
        return found


def in_passes(work: Sequence[tuple[Encoding | None, Chore]], slots: int) -> list[Chore]:
    """The tasks of `work`, each after the tasks that encode for it.

    When the cache cannot hold two encoders' features, the second waits for the first one's cells.
    """
    tasks = [task for one, task in work if one is None]
    held, earlier = 0.0, list[Chore]()
    for one in dict.fromkeys(one for one, _ in work if one):
        size = one.bytes_a_view * len(one.views) if one.missing else 0
        cap = one.recipe.cache.gigabytes * 1e9
        held += size
        fills = _fills(one, size, slots, tuple(earlier) if held > cap else ())
        cells = [task for own, task in work if own is one]
        for task in cells:
            task.needs.extend(fills)
        tasks += fills + cells
        earlier += cells
    return tasks


def _fills(one: Encoding, size: float, slots: int, after: Sequence[Chore]) -> list[Chore]:
    name, cap = f"Encode with {one.recipe.encoder.name}", one.recipe.cache.gigabytes
    if slots == 1 or size > cap * 1e9:  # one task sees all, and says so if they do not fit
        parts = [list(one.views)] if one.missing else []
    else:
        count = min(TASKS_A_SLOT * slots, -(-len(one.missing) // FEWEST_VIEWS_A_TASK))
        parts = [one.missing[start::count] for start in range(count)]
    return [Chore(name, partial(_fill, one.recipe, part, one.taps), after=after) for part in parts]


def _fill(
    recipe: Recipe, views: list[View], taps: set[Tap], device: torch.device, shared: Any
) -> None:
    _cache(recipe, shared.viewers, device).fill(views, taps)


def _cache(recipe: Recipe, viewers: Viewers, device: torch.device) -> FeatureCache:
    folder, cap = recipe.cache.folder, recipe.cache.gigabytes
    assert folder
    return FeatureCache(folder, cap, recipe.encoder, viewers.of(recipe), device)
