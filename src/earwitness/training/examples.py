"""Where a run's windows come from: the feature cache, or audio that is augmented afresh."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from earwitness.models.head_settings import POOLED_ROWS
from earwitness.models.taps import QUALITY, Tap
from earwitness.networks.quality import Quality
from earwitness.training.cache import FeatureCache
from earwitness.training.views import View, Viewer

STACKED = 2048  # the most at once
WAVEFORM = None
Example = Mapping[Tap | None, Tensor]
"""One window: its `WAVEFORM`, or what each tap read off it. For scoring, also its `QUALITY`."""


class Examples(Protocol):
    def to_train(self, views: Sequence[View], seed: int) -> list[Example | None]:
        """One window for each view, or `None` where it has too little speech."""

    def to_score(self, view: View) -> list[Example]: ...


class CachedExamples:
    def __init__(
        self,
        cache: FeatureCache,
        taps: Sequence[Tap],
        frames: int | None = None,
        memory_bytes: float = 0,
    ) -> None:
        """The first `memory_bytes` of windows are read from disk only once."""
        self.cache, self.taps, self.frames = cache, taps, frames
        self._held: dict[View, list[Example]] = {}
        self._room = memory_bytes

    def to_train(self, views: Sequence[View], seed: int) -> list[Example | None]:
        """Windows of other lengths are thinned or tiled, so that the batch is one tensor."""
        firsts = (self.to_score(view)[0] for view in views)
        windows: list[Example] = [{tap: first[tap] for tap in self.taps} for first in firsts]
        lengths = [len(window[self.taps[0]]) for window in windows]
        if self.taps[0].form in POOLED_ROWS:
            return list(windows)
        frames, rng = self.frames or max(lengths), np.random.default_rng(seed)

        def fitted(window: Example, length: int) -> Example:
            drawn = np.sort(rng.permutation(length)[:frames])
            picked = torch.from_numpy(np.resize(drawn, frames))
            return {tap: values[picked] for tap, values in window.items()}

        return [w if n == frames else fitted(w, n) for w, n in zip(windows, lengths, strict=True)]

    def to_score(self, view: View) -> list[Example]:
        if (windows := self._held.get(view)) is None:
            key, taps = self.cache.key(view), [*self.taps, QUALITY]
            by_window = zip(*(self.cache.read(key, tap) for tap in taps), strict=True)
            windows = [dict(zip(taps, values, strict=True)) for values in by_window]
            if self._room > 0:
                self._held[view] = [{tap: t.clone() for tap, t in w.items()} for w in windows]
                self._room -= sum(t.nbytes for window in windows for t in window.values())
        return windows


class LiveExamples:
    def __init__(self, viewer: Viewer) -> None:
        self.viewer, self._quality = viewer, Quality()

    def to_train(self, views: Sequence[View], seed: int) -> list[Example | None]:
        fresh = (self.viewer(replace(view, copy=(view.copy or 0) + seed)) for view in views)
        return [{WAVEFORM: torch.tensor(windows[0])} if windows else None for windows in fresh]

    def to_score(self, view: View) -> list[Example]:
        return [
            {WAVEFORM: window, QUALITY: self._quality(window[None])[0]}
            for window in map(torch.tensor, self.viewer(view))
        ]


def stacked(
    examples: Sequence[Example], device: torch.device
) -> Iterator[tuple[list[int], Example]]:
    """The indices and the stacked values of groups of equally long examples."""
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        groups[tuple(len(values) for values in example.values())].append(index)
    for group in groups.values():
        for start in range(0, len(group), STACKED):
            indices = group[start : start + STACKED]
            values = {tap: [examples[index][tap] for index in indices] for tap in examples[0]}
            yield indices, {tap: torch.stack(rows).to(device) for tap, rows in values.items()}
