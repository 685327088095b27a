"""The records of an unfinished job, so that it can go on where it stopped."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from earwitness.audio.decoding import ArchiveMember
from earwitness.errors import UsageError
from earwitness.files import checksum, holds_data, naming
from earwitness.inference.detection import Detection
from earwitness.inference.embeddings import Embedding
from earwitness.inference.inputs import Input

log = logging.getLogger("earwitness")
SUFFIX = ".earwitness-resume"
Record = TypeVar("Record", Detection, Embedding)


class Journal(Generic[Record]):
    """While it is `held`: call `pending`, `keep` the records of those, and read `records`.

    Each line is a key and a record. The key covers `settings` and the file's name, size and
    times, so a record of another model, other options or a changed file is never found.
    """

    def __init__(self, output: Path, settings: str, of_json: Callable[[Any], Record]) -> None:
        self._of_json: Callable[[Any], Record] = of_json
        self.path, self._settings = Path(f"{output.resolve()}{SUFFIX}"), settings
        self._keys: list[str | None] = []
        self._found: list[int | Record | None] = []  # an offset, or what is not to be kept

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps any other job from this journal, and so from its output."""
        lock = self.path.with_name(f".{checksum(os.fsencode(self.path.name))}.earwitness-lock")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            taken = FileLock(lock).acquire(timeout=0)
        except Timeout:
            output = str(self.path).removesuffix(SUFFIX)
            raise UsageError(f"{output}: another job is writing this; choose another -o") from None
        with taken:
            try:
                yield
            finally:
                if not holds_data(self.path):
                    self.discard()
                with suppress(OSError):  # Windows removes it when it is let go
                    lock.unlink()

    def pending(self, items: Sequence[Input]) -> list[Input]:
        """Those of `items` that have no record yet."""
        offsets: dict[str | None, int] = {}
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            offset = 0
            for line in file:
                with suppress(ValueError):  # a kill or a power cut can tear a line
                    offsets[json.loads(line)[0]] = offset
                offset += len(line)
        self._keys = [self._key(item) for item in items]
        self._found = [offsets.get(key) for key in self._keys]
        pending = [item for item, found in zip(items, self._found, strict=True) if found is None]
        if done := len(items) - len(pending):
            log.info("Resuming: %d of %d were already scored", done, len(items))
        return pending

    def keep(self, records: Iterable[Record]) -> None:
        """Errors are not written down, so a later job tries those files again."""
        places = [place for place, found in enumerate(self._found) if found is None]
        first = list(islice(records := iter(records), 1))  # a job that cannot start leaves no file
        with naming(self.path), self.path.open("ab") as file:
            for place, record in zip(places, chain(first, records), strict=True):
                self._found[place] = record
                if (key := self._keys[place]) and not record.error:
                    line = json.dumps([key, record], default=_plain).encode()
                    file.write(b"\n" + line)  # the line end goes first, to close a torn line
                    file.flush()
                    self._found[place] = file.tell() - len(line)

    def records(self) -> Iterator[Record]:
        """One for each item, in order."""
        with self.path.open("rb") as file:
            for found in self._found:
                if isinstance(found, int):
                    file.seek(found)
                    found = self._of_json(json.loads(file.readline())[1])
                assert found
                yield found

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _key(self, item: Input) -> str | None:
        """`None` for anything but a regular file."""
        member = item.source if isinstance(item.source, ArchiveMember) else None
        source = member.path if member else item.source
        if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
            return None
        status = Path(source).stat()
        # The change time also moves when a copy keeps the modification time.
        state = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        parts: tuple[object, ...]
        parts = self._settings, Path(source).resolve(), member, item.path, item.id, item.channel
        return hashlib.sha256(ascii([*parts, item.options, state]).encode()).hexdigest()[:32]


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else vars(value)
