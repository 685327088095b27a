"""A view is one repeatable way to hear a clip: an excerpt, a channel, and the windows of that."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from earwitness.audio import degradations
from earwitness.audio.decoding import ArchiveMember, Recording, read_waveform
from earwitness.audio.waveform import Waveform
from earwitness.audio.windows import Windowing, windows
from earwitness.corpora.manifest import Clip
from earwitness.errors import AudioError
from earwitness.prefetching import prefetched
from earwitness.training.augmentation import Augmenter
from earwitness.training.team import ALONE, Team

PREPROCESSING_VERSION = 1  # raise it when the same view would give other samples
EXCERPT_RANGE = (0.5, 1.25)  # of a window's length; pauses are then taken out
SHORTEST_AUGMENTED_SAMPLES = 1024
HASHING_THREADS, FILES_A_TASK = 16, 64  # shared storage answers slowly, but many at once


@dataclass(frozen=True)
class View:
    clip: Clip
    copy: int | None = None
    """Which random training window this is; `None` for the whole clip as it would be scored."""
    speed: float = 1.0
    channel: int | None = None
    """Views with the same number go through the same channel; otherwise each training window
    has its own, and a whole clip has none."""


class Viewer:
    def __init__(
        self, windowing: Windowing, crop: Literal["start", "random"], augmenter: Augmenter
    ) -> None:
        self.windowing, self.crop, self.augmenter = windowing, crop, augmenter
        self._digests: dict[Path | ArchiveMember, bytes] = {}

    def digest(self, clip: Clip) -> bytes:
        """Of the audio's bytes, so that a moved file is known again and a changed one is not."""
        source = clip.source
        if source not in self._digests:
            try:
                data = source.read() if isinstance(source, ArchiveMember) else source.read_bytes()
            except OSError as error:
                raise AudioError(f"{clip.path}: {error.strerror}") from None
            self._digests[source] = hashlib.sha256(data).digest()
        return self._digests[source]

    def hash_all(self, clips: Iterable[Clip], team: Team = ALONE) -> None:
        """Take the digests now, in threads, each member of the team a share of them."""
        new = list({c.source: c for c in clips if c.source not in self._digests}.values())

        def hashed(part: list[Clip]) -> list[bytes | None]:
            found: list[bytes | None] = [None] * len(part)
            with suppress(AudioError):  # it is raised again, on every member, when it is needed
                found = list(map(self.digest, part))
            return found

        own = new[team.rank :: team.size]
        parts = (own[n : n + FILES_A_TASK] for n in range(0, len(own), FILES_A_TASK))
        digests = [one for part in prefetched(hashed, parts, HASHING_THREADS) for one in part]
        for rank, theirs in enumerate(team.gather(digests)):
            both = zip(new[rank :: team.size], theirs, strict=True)
            self._digests |= {clip.source: digest for clip, digest in both if digest}

    def identity(self, view: View) -> bytes:
        parts: list[object] = [PREPROCESSING_VERSION, self.digest(view.clip), view.speed]
        if view.copy is None:
            parts += [self.windowing.model_dump()]
        else:
            shape = self.windowing.samples, self.windowing.tiles or self.windowing.mode
            parts += [view.copy, shape, self.crop, self.augmenter.identity]
        if view.channel is not None:
            parts += [view.channel, self.augmenter.identity]
        return hashlib.sha256(repr(parts).encode()).digest()

    def __call__(self, view: View) -> list[Waveform]:
        """No window if there is too little to score."""
        if view.copy is None:
            return [window.samples for window in windows(self.whole(view), self.windowing)]
        rng = np.random.default_rng([*self.digest(view.clip), view.copy, round(100 * view.speed)])
        waveform = self._excerpt(read_waveform(view.clip.source), rng)
        if len(waveform) >= SHORTEST_AUGMENTED_SAMPLES:
            if view.speed != 1:
                waveform = degradations.at_speed(waveform, view.speed)
            waveform = self.augmenter(waveform, rng if view.channel is None else view.channel)
        if self.windowing.tiles:
            return [np.resize(waveform, self.windowing.samples)] if len(waveform) else []
        return [window.samples for window in islice(windows([waveform], self.windowing), 1)]

    def whole(self, view: View) -> Iterable[Waveform]:
        if view.channel is None:
            return Recording(view.clip.source)
        waveform = read_waveform(view.clip.source)
        usable = len(waveform) >= SHORTEST_AUGMENTED_SAMPLES
        return [self.augmenter(waveform, view.channel)] if usable else []

    def _excerpt(self, waveform: Waveform, rng: np.random.Generator) -> Waveform:
        size = self.windowing.samples
        if self.crop == "start":
            return waveform[: size * 3 // 2]  # with room for a change of speed
        if not self.windowing.tiles:
            size = round(size * rng.uniform(*EXCERPT_RANGE))
        start = rng.integers(max(0, len(waveform) - size) + 1)
        return waveform[start : start + size]
