"""A stream that can be read only once, as the decoder needs it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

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

    def __init__(self, pieces: Iterable[bytes], head: IO[bytes]) -> None:
        self.head, self.tail, self.size = head, b"", 0
        self._pieces, self._unread, self._copies = iter(pieces), memoryview(b""), True
        self._failure: BaseException | None = None

    def read(self, size: int) -> bytes:
        try:
            if not self._unread and not self._failure:
                piece = next(self._pieces, b"")
                if self._copies:
                    self.head.write(piece)
                self.tail, self.size = (self.tail + piece)[-TAIL_BYTES:], self.size + len(piece)
                self._unread = memoryview(piece)
        except BaseException as failure:  # FFmpeg is the caller, and would swallow Ctrl-C
            self._failure = failure
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def check(self) -> None:
        """Raise what ended the reading, if it was not the stream's end."""
        if self._failure:
            raise self._failure

    def stream(self) -> None:
        self._copies = False

    def spool(self) -> IO[bytes]:
        """All of the stream, in a file."""
        self.check()
        for piece in self._pieces:
            self.head.write(piece)
        return self.head
