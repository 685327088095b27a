"""Finds where one file ends and the next starts, when several were joined end to end."""

import re
from collections.abc import Iterator
from typing import IO, Any

from earwitness.audio.demuxing import SIGNATURE_BYTES, SIGNATURES, STARTS, audible_format
from earwitness.audio.headers import chunk_layout

ALL = 1 << 64
READ_BYTES = 1 << 16
LONGEST_HEADER_BYTES = 1 << 22
MOST_PROBES = 40
ENDED_BY_ID3 = ("mp3", "flac", "ogg")  # other formats hold such tags anywhere
# What more bytes could turn into a signature. To hold back every stream's last bytes instead would
# make each Ogg page wait for the next.
UNDECIDED = re.compile(
    b"|".join(
        re.escape(opening[:size]) + rb"\Z" * (size < 3)
        for opening in (*STARTS, bytes(3))  # MP4's zeros come before its name
        for size in (1, 2, 3)
    )
)


class Splitter:
    """Reads a stream once, as far as the end of one file at a time.

    A signature starts another file unless it comes before any audio: a header may quote one, as
    Matroska's quotes FLAC's.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.offset = 0
        self._read: Any = getattr(file, "read1", file.read)
        self._buffer, self._exhausted = bytearray(), False
        self._start_file()

    def _start_file(self) -> None:
        self._start, self._head, self._probes = self.offset, bytearray(), 0
        self._format: str | None = None
        self._own, self._ended = 0, False  # how much of the buffer is this file's; is that all?
        self._search()

    def next_file(self) -> bool:
        """Skip the rest of this file, and tell whether another follows."""
        self.skip()
        self._start_file()
        return bool(self._buffer)

    def end_file(self) -> None:
        """Take what comes next for another file, although it has no signature."""
        self._own, self._ended = 0, True

    def skip(self, size: int = ALL) -> None:
        for _ in self.pieces(size):
            pass

    def peek(self, size: int, skipped: int = 0) -> bytes:
        """Fewer than `size` bytes only at the file's end."""
        while self._own < skipped + size and not self._ended:
            data = self._read(READ_BYTES)
            self._buffer += data
            self._exhausted = not data
            self._search()
        return bytes(self._buffer[skipped : min(skipped + size, self._own)])

    def pieces(self, size: int = ALL) -> Iterator[bytes]:
        """The next `size` bytes of this file, as soon as they arrive."""
        while size and self.peek(1):
            piece = self.peek(min(size, self._own))
            if not self._format and len(self._head) < LONGEST_HEADER_BYTES:
                self._head += piece
                self._format = "chunks" if chunk_layout(self._head) else None
            del self._buffer[: len(piece)]
            self._own, size = self._own - len(piece), size - len(piece)
            self.offset += len(piece)
            yield piece

    def _search(self) -> None:
        place = self._own
        while found := SIGNATURES.search(self._buffer, place):
            start, place = found.start() - 4 * (found[0] == b"ftyp"), found.start() + 1
            if start >= self._own and self._starts_a_file(start):
                self._own, self._ended = start, True
                return
        undecided = UNDECIDED.search(self._buffer, len(self._buffer) - SIGNATURE_BYTES)
        decided = undecided.start() if undecided and not self._exhausted else len(self._buffer)
        self._own, self._ended = max(self._own, decided), self._exhausted

    def _starts_a_file(self, place: int) -> bool:
        if self.offset + place == self._start:
            return False
        if not self._format and self._probes < MOST_PROBES:
            head = bytes(self._head + self._buffer[:place])[:LONGEST_HEADER_BYTES]
            self._format = "chunks" if chunk_layout(head) else audible_format(head)
            self._probes += 1
        if self._buffer.startswith(b"ID3", place):
            return self._format in ENDED_BY_ID3
        is_header = self.offset + place - self._start < LONGEST_HEADER_BYTES
        return bool(self._format) or not is_header or self._probes == MOST_PROBES
