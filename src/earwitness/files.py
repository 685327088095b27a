"""Writes that are whole or absent, so that a kill or a full disk spoils nothing."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def cache_folder() -> Path:
    """Where encoder weights and features are kept."""
    if chosen := os.environ.get("EARWITNESS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "earwitness"


@contextmanager
def naming(target: Path, partial: Path | None = None) -> Iterator[None]:
    """A failed write names no file, or only the `partial` one; make it name `target`."""
    try:
        yield
    except OSError as error:
        error.strerror = error.strerror or str(error)
        if error.filename is None or str(error.filename) == str(partial):
            error.filename, error.filename2 = str(target), None
        raise


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder at; on success it becomes `target`.

    The path keeps the target's suffix. A folder never replaces one that holds files.
    """
    if target.is_char_device() or target.is_fifo():
        with naming(target):
            yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    try:
        with naming(target, partial):
            yield partial
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        elif partial.exists():
            partial.unlink()


def write_bytes(target: Path, data: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(data)


def write_text(target: Path, text: str) -> None:
    """A file name in `text` need not be valid Unicode."""
    write_bytes(target, text.encode(errors="backslashreplace"))


def write_figure(target: Path, figure: "Figure", dots_an_inch: int) -> bytes:
    """In the suffix's format. Drawn in memory, as a failed write crashes the PDF writer."""
    figure.savefig(drawn := io.BytesIO(), format=target.suffix[1:], dpi=dots_an_inch)
    write_bytes(target, drawn.getvalue())
    return drawn.getvalue()
