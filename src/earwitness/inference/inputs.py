"""Turns what users name (files, folders, manifests, streams) into single recordings."""

import logging
import math
import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

from earwitness.audio.decoding import ReadOptions, Recording, Source, copied, name_of, rereadable
from earwitness.errors import AudioError, EarwitnessError, UsageError
from earwitness.files import walk
from earwitness.tables.vocabulary import (
    LIST_SUFFIXES,
    MEDIA_SUFFIXES,
    WORKBOOK_SUFFIXES,
    format_suffix,
)

log = logging.getLogger("earwitness")
MANIFEST_SUFFIXES = {".csv", ".tsv", ".parquet", ".jsonl", *LIST_SUFFIXES, *WORKBOOK_SUFFIXES}
SUFFIXES_SHOWN = 5
Channels: TypeAlias = int | Literal["each"] | None


@dataclass(frozen=True)
class Input:
    source: Source
    path: str
    id: str
    channel: int | None = None
    error: str | None = None
    """Why a folder or manifest gave no recordings."""
    options: ReadOptions = field(default_factory=ReadOptions, hash=False)

    def recording(self) -> Recording:
        return Recording(self.source, self.channel, **self.options)


def single(source: Source) -> Input:
    return Input(source, name_of(source), name_of(source))


def expand(sources: Iterable[Source | Input]) -> Iterator[Input]:
    """Folders are searched at any depth, in order of name. `-` is standard input.

    What a generator yields is copied, since it is read only after the generator has moved on.
    """
    for source in [sources] if isinstance(sources, str | os.PathLike | bytes) else sources:
        if isinstance(source, Input):
            yield source
        elif not isinstance(source, str | os.PathLike):
            item = single(source)
            yield item if isinstance(sources, Collection) else _kept(item)
        elif source == "-":
            yield Input(sys.stdin.buffer, "-", "-")
        else:
            try:
                yield from _expand_path(source)
            except (EarwitnessError, OSError) as error:
                yield _failed(os.fspath(source), error)


def rereadable_input(item: Input) -> Input:
    return replace(item, source=rereadable(item.source))


def by_channel(
    inputs: Iterable[Input], channel: Channels, **options: Unpack[ReadOptions]
) -> Iterator[Input]:
    """Each input with these options, and once for each channel that is asked for."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    chosen: Any = {name: value for name, value in options.items() if value is not None}
    if not 0 <= (start := chosen.get("start", 0)) < (end := chosen.get("end", math.inf)):
        raise UsageError(f"the start must be from 0 to before the end, not {start:g} and {end:g}")
    for given in inputs:
        item = replace(given, options=given.options | chosen)
        if channel != "each":
            yield replace(item, channel=channel) if channel is not None else item
            continue
        item, count = rereadable_input(item), 1
        with suppress(AudioError):  # the record will say why
            count = max(1, item.recording().count_channels())
        yield from (replace(item, channel=n + 1) for n in range(count))


def _kept(item: Input) -> Input:
    try:
        return replace(item, source=copied(item.source))
    except (OSError, TypeError, ValueError) as error:
        return replace(item, error=f"{item.path}: cannot be read as audio: {error}")


def _failed(name: str, error: Exception) -> Input:
    message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
    return Input(name, name, name, error=message)


def _expand_path(source: str | os.PathLike[str]) -> list[Input]:
    path = Path(source)
    if source and path.is_dir():
        if found := _search(source):
            return found
        raise EarwitnessError(f"{source}: the folder holds no audio or video files")
    if format_suffix(path) in MANIFEST_SUFFIXES:
        from earwitness.corpora.manifest import read_manifest  # Arrow is slow to import

        return [
            Input(clip.source, str(clip.path), clip.id)
            for clip in read_manifest(path, labels=False)
        ]
    return [single(os.fspath(source))]


def _search(top: str | os.PathLike[str]) -> list[Input]:
    found: list[Input] = []

    def unreadable(error: OSError) -> None:
        found.append(_failed(error.filename, error))

    skipped: Counter[str] = Counter()
    for folder, names in walk(top, unreadable):
        for name in names:
            if (suffix := Path(name).suffix.lower()) in MEDIA_SUFFIXES:
                found.append(single(str(folder / name)))
            else:
                skipped[suffix or "with no suffix"] += 1
    if total := skipped.total():
        kinds = ", ".join(f"{n:,} {suffix}" for suffix, n in skipped.most_common(SUFFIXES_SHOWN))
        files = f"{total:,} file{'s' * (total > 1)}"
        log.warning("%s: skipped %s not named like audio or video (%s)", top, files, kinds)
    return found
