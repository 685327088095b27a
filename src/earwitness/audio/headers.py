"""The headers of WAV, RF64, Wave64, AIFF and CAF, which state a length that may be wrong."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

Peek: TypeAlias = Callable[[int, int], bytes]
"""So many bytes, after so many. It gives fewer only at the file's end."""

LARGEST_METADATA_BYTES = 1 << 24
MOST_CHUNKS = 1000
UNKNOWN_SIZES = range(0x7F000000, 0x80001000)  # what SoX and arecord state on a pipe
NO_SIZE = 0xFFFFFF00  # others state the largest number that fits, or nearly


@dataclass(frozen=True)
class ChunkLayout:
    first: int
    """Where the first chunk starts."""
    head: struct.Struct
    """A chunk's name and size."""
    alignment: int
    endless: int
    """A size with which FFmpeg reads audio until the file ends."""
    counts_head: bool = False

    def chunk(self, peek: Peek, place: int) -> tuple[bytes, int, int] | None:
        """The name of the chunk at `place`, where its content starts, and the content's size."""
        if len(head := peek(self.head.size, place)) < self.head.size:
            return None
        name, size = self.head.unpack(head)
        return name, place + len(head), max(0, size - len(head) * self.counts_head)

    def aligned(self, size: int) -> int:
        return size + -size % self.alignment


LAYOUTS = {
    rb"(RIFF|RF64|BW64)....WAVE": ChunkLayout(12, struct.Struct("<4sI"), 2, 2**32 - 1),
    rb"RIFX....WAVE|FORM....AIF[FC]": ChunkLayout(12, struct.Struct(">4sI"), 2, 2**32 - 1),
    rb"riff\x2e\x91\xcf\x11": ChunkLayout(40, struct.Struct("<4s12xQ"), 8, 2**60, counts_head=True),
    rb"caff\0\x01": ChunkLayout(8, struct.Struct(">4sQ"), 1, 2**64 - 1),
}
# Sun's codes, for each WAV format tag and sample size.
AU_ENCODINGS = {(1, 16): 3, (1, 24): 4, (1, 32): 5, (3, 32): 6, (3, 64): 7, (7, 8): 1, (6, 8): 27}
EXTENSIBLE = 0xFFFE


@dataclass(frozen=True)
class Header:
    layout: ChunkLayout
    size: int
    audio_bytes: int
    """As stated."""
    endless: bytes
    """A header for the same audio that states no length."""

    @property
    def states_length(self) -> bool:
        size = self.audio_bytes
        return size not in UNKNOWN_SIZES and not NO_SIZE <= size < 2**32 and size < 2**56


def chunk_layout(start: bytes | bytearray) -> ChunkLayout | None:
    return next((one for form, one in LAYOUTS.items() if re.match(form, start, re.S)), None)


def read_header(peek: Peek) -> Header | None:
    """None for another format, or if decoding needs a chunk that comes after the audio."""
    if not (layout := chunk_layout(start := peek(12, 0))):
        return None
    place, chunks = layout.first, {}
    for _ in range(MOST_CHUNKS):
        if place > LARGEST_METADATA_BYTES or not (chunk := layout.chunk(peek, place)):
            return None
        name, content, size = chunk
        if name in (b"data", b"SSND"):
            break
        chunks[name], place = peek(min(size, 40), content), content + layout.aligned(size)
    else:
        return None
    has_packet_table = chunks.get(b"desc", b"")[16:20] == bytes(4)
    if has_packet_table or chunks.keys().isdisjoint((b"fmt ", b"COMM", b"desc")):
        return None
    size_bytes = 4 if layout.head.size == 8 else 8
    endless = layout.head.pack(name, layout.endless)[-size_bytes:]
    header = peek(content - size_bytes, 0) + endless
    if start.startswith((b"RF64", b"BW64")):
        size, header = (
            int.from_bytes(chunks.get(b"ds64", b"")[8:16], "little"),
            b"RIFF" + header[4:],
        )
    elif start.startswith(b"RIFX"):
        header = _as_au(chunks.get(b"fmt ", b"")) or header
    elif start.startswith(b"FORM"):
        header = b"FORM\x7f\xff\xff\xff" + header[8:]
    return Header(layout, content, size, header)


def _as_au(form: bytes) -> bytes | None:
    """FFmpeg reads a big-endian WAV's samples as little-endian, and Sun's format as it is."""
    tag, channels, rate, bits, inner_tag = struct.unpack(">2HI6xH8x2s", form.ljust(26)[:26])
    encoding = AU_ENCODINGS.get((max(inner_tag) if tag == EXTENSIBLE else tag, bits))
    return (
        struct.pack(">4s5I", b".snd", 24, 2**32 - 1, encoding, rate, channels) if encoding else None
    )
