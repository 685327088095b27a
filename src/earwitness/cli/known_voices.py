"""Turns what options name into known voices: files, or a gallery's names and tags."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from earwitness.errors import UsageError
from earwitness.gallery.gallery import Gallery
from earwitness.inference.embeddings import Embedding
from earwitness.inference.model import Known, Model


def existing_gallery(path: Path | None, model: Model) -> Gallery | None:
    if path and not path.is_file():
        raise UsageError(f"{path}: there is no such gallery; enroll makes one")
    return Gallery(path, model) if path else None


def ignored(names: Iterable[str] | None, model: Model, gallery: Gallery | None) -> list[Embedding]:
    known: list[Known] = []
    for name in names or ():
        if not os.path.exists(name) and not gallery:  # noqa: PTH110
            raise UsageError(f"--ignore {name}: no such file, and a name or tag needs --gallery")
        known += _named(name, gallery, tags=True)
    return model.voices_in(known)


def person(names: Iterable[str], gallery: Gallery | None) -> list[Known]:
    return [one for name in names for one in _named(name, gallery, tags=False)]


def _named(name: str, gallery: Gallery | None, *, tags: bool) -> list[Known]:
    """The gallery's, or else the file of that name."""
    if not gallery or name == "-":
        return [name]
    is_file = os.path.exists(name)  # noqa: PTH110
    found: list[Known] = []
    with suppress(UsageError):  # a path that could be no name
        found += gallery.voices(name) if tags else gallery.person(name)
    if not found and not is_file:
        raise UsageError(f"{name}: neither a file, nor a name{' or tag' * tags} in {gallery.path}")
    return found or [name]
