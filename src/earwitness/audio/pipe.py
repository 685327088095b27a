"""A stream that can be read only once, as the decoder needs it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

TAIL_BYTES = 65_307  # the longest Ogg page


def is_pipe(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        with suppress(OSError):
            return Path(source).is_fifo()
    return hasattr(source, "seekable") and not source.seekable()


class Pipe:
    """Gives bytes as soon as they arrive, and copies them to `head` until `stream` is called.

    So FFmpeg can look at the start, and the choice between `stream` and `spool` can follow.
    """

    def __init__(self, file: IO[bytes], head: IO[bytes]) -> None:
        self.head, self.tail, self.size = head, b"", 0
        self._file, self._copies = file, True
        self._read: Any = getattr(file, "read1", file.read)
        self._failure: BaseException | None = None
        self._peeked = b""

    def peek(self, size: int) -> bytes:
        """The first bytes, which `read` will still give."""
        start = b""
        while len(start) < size and (more := self.read(size - len(start))):
            start += more
        self._peeked = start
        return start

    def read(self, size: int) -> bytes:
        if self._peeked:
            data, self._peeked = self._peeked[:size], self._peeked[size:]
            return data
        try:
            data = b"" if self._failure else bytes(self._read(size))
            if self._copies:
                self.head.write(data)
        except BaseException as failure:  # FFmpeg is the caller, and would swallow Ctrl-C
            self._failure, data = failure, b""
        self.tail, self.size = (self.tail + data)[-TAIL_BYTES:], self.size + len(data)
        return data

    def check(self) -> None:
        """Raise what ended the reading, if it was not the stream's end."""
        if self._failure:
            raise self._failure

    def stream(self) -> None:
        self._copies = False

    def spool(self) -> IO[bytes]:
        """All of the stream, in a file."""
        self.check()
        shutil.copyfileobj(self._file, self.head)
        return self.head
