"""The files of one `prepare`: all of them are written, or none, and never over a user's edits."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from hashlib import file_digest
from pathlib import Path

from earwitness.files import holds_data, not_ours, replacing, write_text

RECORD = ".earwitness-prepared"


class Staging(ExitStack):
    """The folder's `RECORD` has the digest of each file that was written there."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        super().__init__()
        self._record, self._overwrite = folder / RECORD, overwrite
        self._written: set[str] = set()
        self._stale: list[Path] = []
        with suppress(FileNotFoundError, NotADirectoryError):
            self._written.update(self._record.read_text("ascii", "replace").split())

    def write(self, target: Path, blocks: Iterable[bytes]) -> None:
        """It takes its place at `finish`."""
        partial = self.enter_context(replacing(target))
        with partial.open("wb") as file:
            file.writelines(blocks)
        self._written.add(_digest(partial))  # what would be written again is safe to replace
        if not self._may_replace(target):
            raise not_ours(target)

    def remove(self, target: Path) -> None:
        if self._may_replace(target):
            self._stale.append(target)

    def finish(self) -> None:
        write_text(self._record, "".join(f"{digest}\n" for digest in sorted(self._written)))
        self.close()
        for path in self._stale:
            path.unlink(missing_ok=True)

    def _may_replace(self, target: Path) -> bool:
        return self._overwrite or not holds_data(target) or _digest(target) in self._written


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
