"""Turns what users name (files, folders, manifests, streams) into single recordings."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from earwitness.audio.decoding import Source, count_channels, name_of, rereadable
from earwitness.errors import AudioError, EarwitnessError
from earwitness.files import walk
from earwitness.tables.vocabulary import MEDIA_SUFFIXES

MANIFEST_SUFFIXES = {".csv", ".tsv", ".parquet"}


@dataclass(frozen=True)
class Input:
    source: Source
    path: str
    id: str
    channel: int | None = None
    error: str | None = None
    """Why a folder or manifest gave no recordings."""


def single(source: Source) -> Input:
    return Input(source, name_of(source), name_of(source))


def expand(sources: Iterable[Source | Input]) -> Iterator[Input]:
    """Folders are searched at any depth, in order of name. `-` is standard input."""
    for source in [sources] if isinstance(sources, str | os.PathLike | bytes) else sources:
        if isinstance(source, Input):
            yield source
        elif not isinstance(source, str | os.PathLike):
            yield single(source)
        elif source == "-":
            yield Input(sys.stdin.buffer, "-", "-")
        else:
            try:
                yield from _expand_path(source)
            except (EarwitnessError, OSError) as error:
                yield _failed(os.fspath(source), error)


def rereadable_input(item: Input) -> Input:
    return replace(item, source=rereadable(item.source))


def by_channel(inputs: Iterable[Input], channel: int | Literal["each"] | None) -> Iterator[Input]:
    for item in inputs:
        if channel != "each":
            yield replace(item, channel=channel) if channel is not None else item
            continue
        item, count = rereadable_input(item), 1
        with suppress(AudioError):  # the record will say why
            count = max(1, count_channels(item.source))
        yield from (replace(item, channel=n + 1) for n in range(count))


def _failed(name: str, error: Exception) -> Input:
    message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
    return Input(name, name, name, error=message)


def _expand_path(source: str | os.PathLike[str]) -> list[Input]:
    path = Path(source)
    if source and path.is_dir():
        if found := _search(source):
            return found
        raise EarwitnessError(f"{source}: the folder holds no audio or video files")
    if path.suffix.lower() in MANIFEST_SUFFIXES:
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

    for folder, names in walk(top, unreadable):
        found += [
            single(str(folder / name))
            for name in names
            if Path(name).suffix.lower() in MEDIA_SUFFIXES
        ]
    return found
