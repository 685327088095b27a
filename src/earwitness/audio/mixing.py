"""From blocks of `[samples, channels]` to the one or several sounds that are to be heard."""

from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earwitness.audio.waveform import SAMPLE_RATE, Waveform

Parts: TypeAlias = dict[int, Waveform]
"""Under `MIX`, the channels that are heard together; and each other channel under its number."""
MIX = 0
OPPOSED_CORRELATION = -0.5
STEP_SAMPLES = SAMPLE_RATE // 50
LEAD_DB, LEADING_STEPS = 10, 12  # by which, and for how long, a talker is louder on their channel
AUDIBLE_DB, FLOOR_DB = 35, -80  # below the loudest so far; of full scale
LEAK_DB, LEAK_REACH_STEPS = 15, 10  # below a channel's own talker; as late as an echo comes


class Mixer:
    """Gives the `channel`, from 1, or else the mix.

    With `apart`, a channel leaves the mix once it and the others have each been the louder in turn,
    as when two people have a channel each. Up to then, mixing has cost nothing.
    """

    def __init__(self, channels: int, channel: int | None, *, apart: bool = False) -> None:
        if channel is not None and not 1 <= channel <= channels:
            raise ValueError(f"it has no channel {channel}, only {channels}")
        self._channel, self._apart = channel or (channels == 1), apart
        self._mixed = np.ones(channels, bool)
        self._products: Any = 0  # of each pair of channels, summed since the start
        self._led, self._trailed = np.zeros((2, channels), int)
        self._own_db, self._loudest_db = np.full(channels, -np.inf), -np.inf

    @property
    def alone(self) -> int | None:
        """The channel that `MIX` holds, if all the others have left it."""
        left_alone = len(self._mixed) > 1 and self._mixed.sum() == 1
        return int(self._mixed.argmax()) + 1 if left_alone else None

    def __call__(self, block: np.ndarray) -> Parts:
        if self._channel:
            return {MIX: np.ascontiguousarray(block[:, self._channel - 1])}
        sounds = block - block.mean(0)
        self._products = self._products + (sounds.T @ sounds).astype(np.float64)
        if self._apart and len(block) >= STEP_SAMPLES:
            steps = sounds[: len(block) // STEP_SAMPLES * STEP_SAMPLES].T
            powers = np.square(steps.reshape(len(steps), -1, STEP_SAMPLES)).mean(2)
            self._watch(levels := 10 * np.log10(powers + 1e-20))
            block = block if self._mixed.all() else self._without_leaks(block, levels)
        # A channel in opposite phase to the loudest would cancel it, so it is inverted.
        energies = self._products.diagonal() * self._mixed
        least = OPPOSED_CORRELATION * np.sqrt(energies * energies.max())
        signs = np.where(self._products[energies.argmax()] < least, -1, 1)
        weights = (signs * self._mixed / len(signs)).astype(np.float32)
        others = np.flatnonzero(~self._mixed).tolist()
        return {MIX: block @ weights, **{n + 1: block[:, n] / len(signs) for n in others}}

    def _watch(self, levels: np.ndarray) -> None:
        """`levels` is `[channels, steps]`, in dB."""
        self._loudest_db = max(self._loudest_db, levels.max())
        audible = levels.max(0) > max(FLOOR_DB, self._loudest_db - AUDIBLE_DB)
        leads = (levels - _of_the_others(np.where(self._mixed[:, None], levels, -1e3))) * audible
        self._led += (leads >= LEAD_DB).sum(1)
        self._trailed += (leads <= -LEAD_DB).sum(1)
        own = np.where(levels >= _of_the_others(levels) + LEAD_DB, levels, -np.inf)
        self._own_db = np.maximum(self._own_db, own.max(1))
        leaving = np.flatnonzero(
            self._mixed & (np.minimum(self._led, self._trailed) >= LEADING_STEPS)
        )
        if len(leaving) == self._mixed.sum():  # the mix goes on as whoever it has mostly held
            leaving = np.delete(leaving, self._led[leaving].argmax())
        self._mixed[leaving] = False

    def _without_leaks(self, block: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Silent where a channel holds only a faint copy of another, which would be a voice."""
        padded = np.pad(levels, ((0, 0), (LEAK_REACH_STEPS,) * 2), "edge")
        near = sliding_window_view(padded, 2 * LEAK_REACH_STEPS + 1, 1).max(2)
        leaks = (near < self._own_db[:, None] - LEAK_DB) & (near < _of_the_others(near) - LEAD_DB)
        steps = np.minimum(np.arange(len(block)) // STEP_SAMPLES, levels.shape[1] - 1)
        return np.where(leaks.T[steps], np.float32(0), block)


def _of_the_others(levels: np.ndarray) -> np.ndarray:
    """For each channel, the highest level among the rest."""
    second, first = np.sort(levels, 0)[-2:]
    return np.asarray(np.where(levels == first, second, first))
