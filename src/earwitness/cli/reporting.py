"""`--report`: one page on some recordings, with each file's digest."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from earwitness.audio.decoding import ArchiveMember, NamedBytes, Source
from earwitness.cli.overwriting import protect, starts_like
from earwitness.errors import UsageError

MOST_RECORDINGS = 500


def protect_page(
    path: Path | None, kind: str, overwrite: bool, inputs: Iterable[str | Path | None]
) -> None:
    if path is None:
        return
    from earwitness.inference.pages import MARK  # only a page pays for importing Jinja

    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path}: a {kind}'s name must end in .html")
    protect(path, starts_like(re.escape(MARK.format(kind))), overwrite, inputs)


def require_few(path: Path | None, recordings: int) -> None:
    if path and recordings > MOST_RECORDINGS:
        raise UsageError(f"a report holds at most {MOST_RECORDINGS} recordings, not {recordings}")


def sha256(source: Source) -> str | None:
    """`None` for what cannot be read."""
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if isinstance(source, ArchiveMember):
            return hashlib.sha256(source.read()).hexdigest()
    except (OSError, ValueError):
        return None
    return hashlib.sha256(source.data).hexdigest() if isinstance(source, NamedBytes) else None
