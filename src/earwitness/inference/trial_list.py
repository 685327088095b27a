"""The files that a list of trials names, each of which is heard once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from earwitness.audio.decoding import ReadOptions
from earwitness.inference.embeddings import Embedding
from earwitness.inference.inputs import Channels, Input, by_channel, single
from earwitness.inference.judging import Hearing
from earwitness.inference.known import KnownSample
from earwitness.tables.vocabulary import KNOWN_SEPARATOR


class TrialList:
    def __init__(
        self,
        path: Path,
        root: str | Path | None,
        channel: Channels,
        options: ReadOptions,
        embeddings_in: Callable[[Any], list[Embedding]],
    ) -> None:
        from earwitness.corpora.manifest import locate  # Arrow is slow to import
        from earwitness.corpora.trials import read_trials

        listed, folder = read_trials(path), path.parent if root is None else Path(root)
        self.trials = list(zip(listed.known, listed.questioned, strict=True))
        self.asked = {
            name: list(by_channel([single(locate(folder, name))], channel, **options))
            for name in dict.fromkeys(listed.questioned)
        }
        self.enrolled = {
            name: [
                locate(folder, part)
                for part in ([name] if name in self.asked else name.split(KNOWN_SEPARATOR))
            ]
            for name in dict.fromkeys(listed.known)
        }
        self._saved = {place: embeddings_in(place) for place in chain(*self.enrolled.values())}
        self._each = channel == "each"

    def saved(self, known: str) -> list[Embedding]:
        return [one for place in self.enrolled[known] for one in self._saved[place]]

    def sides(
        self, trials: Sequence[tuple[str, str]], hear: Callable[[list[Input]], Iterator[Hearing]]
    ) -> tuple[dict[str, list[KnownSample]], list[tuple[str, Hearing]], Iterator[tuple[str, int]]]:
        """What `verifications` takes, for each of these trials' channels."""
        enrolled = {name: self.enrolled[name] for name, _ in trials}
        asked = {name: self.asked[name] for _, name in trials}
        audio = (single(place) for place in chain(*enrolled.values()) if not self._saved[place])
        files = list(dict.fromkeys(chain(*asked.values(), audio)))
        found = dict(zip(files, hear(files), strict=True))

        def samples(place: Any) -> list[KnownSample]:
            saved = list(map(KnownSample.saved, self._saved[place]))
            return saved or [KnownSample.heard(found[single(place)])]

        known = {name: list(chain(*map(samples, places))) for name, places in enrolled.items()}
        numbers: dict[str, range] = {}
        questioned: list[tuple[str, Hearing]] = []
        for name, items in asked.items():
            numbers[name] = range(len(questioned), len(questioned) + len(items))
            for hearing in map(found.__getitem__, items):
                questioned.append((with_channel(name, hearing) if self._each else name, hearing))
        return known, questioned, ((a, n) for a, b in trials for n in numbers[b])


def with_channel(name: str, hearing: Hearing) -> str:
    return f"{name} (channel {channel})" if (channel := hearing.detection.channel) else name
