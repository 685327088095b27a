"""All the audio of a file whose header states less, as a recorder's crash leaves it."""

import re
from collections.abc import Iterator

from earwitness.audio import mp3
from earwitness.audio.headers import LARGEST_METADATA_BYTES, MOST_CHUNKS, Header
from earwitness.audio.joins import Splitter

SLACK_BYTES = 64
SCRAP_BYTES = 256  # too few to hold a syllable
PADDING_BYTES = 1 << 14
ID3V1_BYTES, APE_HEADER_BYTES = 128, 32


class Mended:
    """The file's bytes under a header that states no length, without the tags after its audio."""

    def __init__(self, splitter: Splitter, header: Header) -> None:
        self._splitter, self._header = splitter, header
        self.cut_short = False

    def __iter__(self) -> Iterator[bytes]:
        splitter, header = self._splitter, self._header
        splitter.skip(header.size)
        end = splitter.offset + header.audio_bytes
        yield header.endless
        yield from splitter.pieces(header.audio_bytes)
        self.cut_short = header.states_length and end - splitter.offset > SLACK_BYTES
        tags = self._tag_bytes(header.layout.aligned(header.audio_bytes) - header.audio_bytes)
        rest = splitter.peek(PADDING_BYTES, tags)
        if len(rest) < PADDING_BYTES and len(rest.strip(b"\0")) < SCRAP_BYTES:
            return
        if mp3.starts_with_frames(rest):
            splitter.skip(tags)
            splitter.end_file()
        elif tags < PADDING_BYTES:  # more may be audio that only looks like a chunk
            splitter.skip(tags)
        yield from splitter.pieces()

    def _tag_bytes(self, padding: int) -> int:
        """How many of the next bytes are chunks and tags. Not every writer pads a chunk."""
        place = 0
        for _ in range(MOST_CHUNKS):
            start = place + padding * (self._splitter.peek(1, place) == b"\0")
            end = self._tag_end(start)
            if not start < end <= LARGEST_METADATA_BYTES or not self._splitter.peek(1, end - 1):
                return start if place else 0
            place, padding = end, (start - end) % self._header.layout.alignment
        return place

    def _tag_end(self, place: int) -> int:
        head = self._splitter.peek(APE_HEADER_BYTES, place)
        if head.startswith(b"TAG"):
            return place + ID3V1_BYTES
        if head.startswith(b"APETAGEX"):
            return place + APE_HEADER_BYTES + int.from_bytes(head[12:16], "little")
        chunk = self._header.layout.chunk(self._splitter.peek, place)
        if not chunk or not re.fullmatch(rb"\w[\w ]{3}", chunk[0]):
            return place + mp3.id3_bytes(head)
        name, content, size = chunk
        return content if name == b"data" else content + size
