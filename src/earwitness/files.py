"""Files on disk: writes that are whole or absent, checksums, and the folder walk."""

import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from earwitness.errors import UsageError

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
def replacing(target: Path, *, synced: bool = True) -> Iterator[Path]:
    """Yield a path to write a file or a new folder at; on success it becomes `target`.

    The path keeps the target's suffix. A folder never replaces one that holds files. Unless
    `synced`, a power cut may leave `target` damaged, so its reader must check it.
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
            if synced:
                for path in *(partial.iterdir() if partial.is_dir() else ()), partial:
                    sync(path)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
            if synced:
                sync(target.parent)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        elif partial.exists():
            partial.unlink()


def holds_data(path: Path) -> bool:
    """Whether replacing it would lose anything."""
    return path.is_file() and bool(path.stat().st_size)


def not_ours(path: Path) -> UsageError:
    advice = "choose another name or use --overwrite"
    return UsageError(f"{path}: exists, and is not as this command wrote it; {advice}")


def sync(path: Path) -> None:
    """Force a file's content, or a folder's list of names, to the disk."""
    if not path.is_dir():
        with path.open("rb+" if os.name == "nt" else "rb") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def checksum(*parts: Any) -> str:
    """Of bytes or contiguous arrays. It tells damage, at several gigabytes a second."""
    hashed = xxhash.xxh3_64()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()


def walk(
    top: str | os.PathLike[str], unreadable: Callable[[OSError], None]
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, with its files, in order of name. Links are followed; hidden folders and
    macOS's resource forks are left out."""
    seen = set()
    for folder, inner, names in os.walk(top, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in names if not name.startswith("._"))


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
