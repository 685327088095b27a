"""Where a run's windows come from: the feature cache, or audio that is augmented afresh."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from earwitness.audio import quality
from earwitness.models.heads.settings import POOLED_ROWS
from earwitness.models.taps import QUALITY, Tap
from earwitness.training.cache import FeatureCache
from earwitness.training.views import View, Viewer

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
        """The first `memory_bytes` of training windows are read from disk only once."""
        self.cache, self.taps, self.frames = cache, taps, frames
        self._held: dict[View, Example] = {}
        self._room = memory_bytes

    def to_train(self, views: Sequence[View], seed: int) -> list[Example | None]:
        """Windows of other lengths are thinned or tiled, so that the batch is one tensor."""
        windows = [self._held.get(view) or self._first_window(view) for view in views]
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
        return self._read(view, [*self.taps, QUALITY])

    def _first_window(self, view: View) -> Example:
        window = self._read(view, self.taps)[0]
        if self._room > 0:
            self._held[view] = {tap: values.clone() for tap, values in window.items()}
            self._room -= sum(values.nbytes for values in window.values())
        return window

    def _read(self, view: View, taps: Sequence[Tap]) -> list[Example]:
        key = self.cache.key(view)
        by_window = zip(*(self.cache.read(key, tap) for tap in taps), strict=True)
        return [dict(zip(taps, values, strict=True)) for values in by_window]


class LiveExamples:
    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer

    def to_train(self, views: Sequence[View], seed: int) -> list[Example | None]:
        fresh = (self.viewer(replace(view, copy=(view.copy or 0) + seed)) for view in views)
        return [{WAVEFORM: torch.tensor(windows[0])} if windows else None for windows in fresh]

    def to_score(self, view: View) -> list[Example]:
        return [
            {WAVEFORM: window, QUALITY: quality.measure(window[None])}
            for window in map(torch.tensor, self.viewer(view))
        ]


def stacked(
    examples: Sequence[Example], device: torch.device
) -> Iterator[tuple[list[int], Example]]:
    """The indices and the stacked values of each group of equally long examples."""
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        groups[tuple(len(values) for values in example.values())].append(index)
    for indices in groups.values():
        yield (
            indices,
            {
                tap: torch.stack([examples[index][tap] for index in indices]).to(device)
                for tap in examples[0]
            },
        )
