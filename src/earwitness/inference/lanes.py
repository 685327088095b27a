"""A lane is the speech of one track or channel, step by step, with who speaks in each step.

A `units` head also reads each step of a window alone. So short a span is noisy and biased, and its
output counts only as a departure from the window's: a window of one voice thus reads as ever.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from earwitness.evaluation.ranking import Floats
from earwitness.inference import clustering
from earwitness.inference.engine import Analysis, Place
from earwitness.models.readings import Reading, Readings
from earwitness.runtime.passes import VOICES

Windows: TypeAlias = Sequence[tuple[Place, Reading]]
Mask: TypeAlias = NDArray[np.bool_]
# The encoder hears a whole window, which draws its steps together. These factors undo that.
CONTRAST, TELLING_CONTRAST = 1.4, 1.8
PAUSE_SECONDS = 0.1
BRIDGED_SECONDS = 0.75  # a shorter pause does not end a turn
MOSTLY = 0.75  # of a window, for it to count as one voice's where a head has no steps


class Lane:
    def __init__(self, track: int, channel: int | None, windows: dict[str, Windows]) -> None:
        """Without the network `VOICES`, a step is a window, and there is one voice."""
        self.track, self.channel, self.windows = track, channel, windows
        self._own = windows.get(VOICES) or max(windows.values(), key=len)
        self._counts = np.array([1 if r.steps is None else len(r.steps) for _, r in self._own])
        self.seconds = (Readings.of([r for _, r in self._own]).seconds / self._counts).repeat(
            self._counts
        )
        """Of speech, in each step."""
        self._runs = np.concatenate([place.runs for place, _ in self._own])
        self.bounds = np.concatenate(list(map(_step_bounds, self._own, self._counts)))
        """`[steps, 2]`, as a player shows them."""
        self.owners = np.zeros(len(self.seconds), np.intp)
        """The voice of each step, from 0."""
        if VOICES in windows and len(self.owners) >= 2 * clustering.FEWEST_STEPS:
            paused = np.diff(self.bounds.mean(1), prepend=0) > self.seconds + PAUSE_SECONDS
            self.owners = clustering.speakers(self._vectors(TELLING_CONTRAST), self.vectors, paused)
        self.count = int(self.owners.max()) + 1

    @cached_property
    def vectors(self) -> clustering.Vectors:
        """Of the voice in each step."""
        return self._vectors(CONTRAST)

    def _vectors(self, contrast: float) -> clustering.Vectors:
        steps = (reading.steps for _, reading in self._own if reading.steps is not None)
        return np.concatenate([own.mean(0) + contrast * (own - own.mean(0)) for own in steps])

    def turns(self, steps: Mask) -> list[tuple[float, float]]:
        """The times of those steps, with short pauses bridged."""
        edges = np.flatnonzero(np.diff(steps, prepend=False, append=False)).reshape(-1, 2)
        turns = []
        for first, after in edges:
            runs = self._runs_between(self.bounds[first, 0], self.bounds[after - 1, 1])
            apart = runs[1:, 0] - runs[:-1, 1] > BRIDGED_SECONDS
            starts, ends = runs[np.r_[True, apart], 0], runs[np.r_[apart, True], 1]
            turns += list(zip(starts.tolist(), ends.tolist(), strict=True))
        return turns

    def _runs_between(self, start: float, end: float) -> Floats:
        first = min(int(np.searchsorted(self._runs[:, 1], start, "right")), len(self._runs) - 1)
        after = max(int(np.searchsorted(self._runs[:, 0], end)), first + 1)
        return np.asarray(self._runs[first:after].clip(start, end))

    def heard_of(self, name: str, voice: int) -> list[Reading]:
        """What the network `name` read of one voice: its own windows, and its share of others."""
        windows = self.windows.get(name, ())
        if self.count == 1:
            return [reading for _, reading in windows]
        found, steps = [], self.owners == voice
        edges = self._edges.get(name, np.zeros((0, 2), np.intp))
        spoken = np.r_[0, steps.cumsum()][edges]
        for index in np.flatnonzero(spoken[:, 1] > spoken[:, 0]).tolist():
            own, reading = steps[slice(*edges[index])], windows[index][1]
            if own.all() or (reading.steps is None and own.mean() >= MOSTLY):
                found.append(reading)
            elif reading.steps is not None:
                share = np.broadcast_to(anchored(reading)[own].mean(0), reading.output.shape)
                quality = np.r_[reading.quality[0] * own.mean(), reading.quality[1:]]
                found.append(Reading(share, quality, trust=reading.trust))
        return found

    def touching(self, name: str, voice: int) -> list[Reading]:
        """The network's reading of the window that each of the voice's steps is in."""
        windows = np.arange(len(self._own)).repeat(self._counts)[self.owners == voice]
        own = self.windows.get(name, ())
        return [own[n][1] for n in windows] if len(own) == len(self._own) else []

    @cached_property
    def _edges(self) -> dict[str, NDArray[np.intp]]:
        """For each network, the first step in each of its windows and the first after it."""
        middles = self.bounds.mean(1)
        return {
            name: np.searchsorted(middles, [place.runs.flat[[0, -1]] for place, _ in windows])
            for name, windows in self.windows.items()
        }


def anchored(reading: Reading) -> Any:
    """Its steps' outputs, moved so that their mean is the whole window's."""
    assert reading.steps is not None
    whole = reading.output[0] if reading.steps.ndim == 1 else reading.output
    return whole + CONTRAST * (reading.steps - reading.steps.mean(0))


def lanes_of(analysis: Analysis) -> Iterator[Lane]:
    found: dict[tuple[int, int], dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for name, windows in analysis.windows.items():
        for place, reading in windows:
            found[place.track, place.channel][name].append((place, reading))
    for (track, channel), windows_by_name in sorted(found.items()):
        shown = channel or analysis.alone.get(track) or analysis.input.channel
        yield Lane(track, shown, dict(windows_by_name))


def _step_bounds(window: tuple[Place, Reading], count: int) -> Floats:
    """Steps share a window's speech equally. One that ends near a pause is taken to end in it."""
    runs = window[0].runs
    spoken = np.r_[0, np.cumsum(runs[:, 1] - runs[:, 0])]
    edges = np.linspace(0, spoken[-1], count + 1)
    nearest = spoken[np.abs(edges[:, None] - spoken).argmin(1)]
    edges = np.where(np.abs(nearest - edges) < 0.499 * edges[1], nearest, edges)
    first, last = (
        np.searchsorted(spoken, edges[:-1], "right") - 1,
        np.searchsorted(spoken, edges[1:]) - 1,
    )
    return np.column_stack(
        [runs[first, 0] + edges[:-1] - spoken[first], runs[last, 0] + edges[1:] - spoken[last]]
    )
