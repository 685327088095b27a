"""Manifests: tables of recordings, the contract between every two steps."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from earwitness.audio.decoding import ArchiveMember
from earwitness.errors import TableError
from earwitness.tables import write_csv
from earwitness.tables.reading import read_table
from earwitness.tables.table import Table
from earwitness.tables.vocabulary import (
    BONAFIDE,
    BONAFIDE_WORDS,
    LIST_SUFFIXES,
    PATH_COLUMNS,
    SPOOF,
    SPOOF_WORDS,
    codes,
    format_suffix,
)

TEXT_COLUMNS = ("label", "speaker", "language", "system")
SPAN_COLUMNS = ("tar_offset", "tar_size")


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path  # the manifest's folder joined with `listed`
    id: str
    label: str | None = None  # "bonafide" or "spoof"
    speaker: str = ""
    language: str = ""
    system: str = ""
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # the whole row
    listed: str = ""  # the path as the manifest spells it
    span: tuple[int, int] | None = None  # byte offset and size of the audio inside a tar shard

    @property
    def source(self) -> Path | ArchiveMember:
        return ArchiveMember(self.path, *self.span) if self.span else self.path


def read_manifest(path: str | Path, *, labels: bool = True) -> list[Clip]:
    """Read a manifest. With `labels` off, its label column may hold anything, and is not used."""

    bare = "path" if format_suffix(path) in LIST_SUFFIXES else None
    table = read_table(path, (*PATH_COLUMNS, "id", *TEXT_COLUMNS), bare=bare)
    if not table.has_header:
        raise TableError(f"{path}: a manifest needs a header line with a 'path' column")
    path_column = table.find(*PATH_COLUMNS) or table.require("path")
    if not len(table):
        raise TableError(f"{path}: the manifest lists no recordings")
    table.refuse(table.is_empty(path_column), path_column, f"{path_column} is empty")
    cells = zip(*map(table.text, table.columns), strict=True)
    rows = (dict(zip(table.columns, row, strict=True)) for row in cells)
    row_labels = _labels(table) if labels and "label" in table.columns else [None] * len(table)
    folder = table.path.parent
    return [
        Clip(
            path=locate(folder, row[path_column]),
            id=row.get("id") or row[path_column],
            label=label,
            speaker=row.get("speaker", ""),
            language=row.get("language", ""),
            system=row.get("system", ""),
            columns=row,
            listed=row[path_column],
            span=span,
        )
        for row, label, span in zip(rows, row_labels, _spans(table), strict=True)
    ]


def locate(folder: Path, listed: str) -> Path:
    """Where a listed path points, also when the list was written on Windows."""
    path = folder / listed
    return folder / listed.replace("\\", "/") if "\\" in listed and not path.exists() else path


def write_manifest(path: str | Path, clips: Iterable[Clip]) -> None:
    """Write `clips` with paths relative to the new manifest. Fields win over `columns`."""
    path = Path(path)
    relative = paths_from(path.parent)

    def as_row(clip: Clip) -> dict[str, object]:
        fields: dict[str, object] = {"path": relative(clip.path)}
        if clip.id != clip.listed:
            fields["id"] = clip.id
        fields |= {name: value for name in TEXT_COLUMNS if (value := getattr(clip, name))}
        fields |= zip(SPAN_COLUMNS, clip.span or (), strict=False)
        return {**fields, **clip.columns, **fields}

    rows = [as_row(clip) for clip in clips]
    used = dict.fromkeys(name for row in rows for name in row)
    first = ["path", *(name for name in ("id", *TEXT_COLUMNS) if name in used)]
    header = list(dict.fromkeys([*first, *used]))
    write_csv(path, header, (map(row.get, header) for row in rows))


def paths_from(home: Path) -> Callable[[str | Path], str]:
    """A function that spells paths for a list kept in the folder `home`."""

    @cache
    def steps_to(folder: str) -> str:
        place = Path(folder).resolve()
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            place = Path(os.path.relpath(place, home.resolve()))
        return "" if place == Path() else place.as_posix().removesuffix("/") + "/"

    def relative(path: str | Path) -> str:
        folder, name = os.path.split(path)
        return steps_to(folder) + name

    return relative


def _labels(table: Table) -> list[str | None]:
    # Corpora disagree on whether 1 is bona fide, and a model trained on a guess accuses everybody.
    expected = "bonafide, spoof or empty (1 and 0 are ambiguous)"
    found = table.coded("label", codes(BONAFIDE_WORDS, SPOOF_WORDS, ("", "_")), expected)
    return [(BONAFIDE, SPOOF, None)[code] for code in found.tolist()]


def _spans(table: Table) -> list[tuple[int, int] | None]:
    if not table.find(*SPAN_COLUMNS):
        return [None] * len(table)
    offsets, sizes = (table.numbers(table.require(name)) for name in SPAN_COLUMNS)
    absent = table.is_empty("tar_offset") & table.is_empty("tar_size")
    valid = (offsets >= 0) & (sizes >= 0) & (offsets % 1 == 0) & (sizes % 1 == 0)
    table.refuse(~valid & ~absent, "tar_offset", "tar_offset and tar_size must be byte counts")
    return [
        None if skip else (int(offset), int(size))
        for skip, offset, size in zip(absent, offsets, sizes, strict=True)
    ]
