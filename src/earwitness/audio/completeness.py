"""Whether a file holds all the audio that it promises, and whether FFmpeg read all it holds."""

import os
import re
from collections.abc import Iterator
from typing import IO, Any

import av

from earwitness.audio import mp3
from earwitness.audio.clock import TOLERANCE_SECONDS
from earwitness.audio.pipe import TAIL_BYTES, Pipe

BARE = ("aac", "ac3", "amr", "dts", "eac3", "loas", "mp3")  # frames, with no timestamps
OGG_HEADER_BYTES = 27
OGG_LAST_PAGE = 4
# Where these containers are damaged, FFmpeg goes on after the damage without a word.
RESYNCHRONISED = ("ogg", "matroska,webm", "flv")
FRAMING_BYTES = 600  # more than they put between two packets
LAST_PAGE_SECONDS = 2  # a cut spoils less than this


class Coverage:
    """Follows the packets of all of a container's streams."""

    def __init__(self) -> None:
        self.end_seconds = 0.0
        """Of the other streams."""
        self._payload = self._largest_skip = 0
        self._framing: int | None = None  # the bytes so far that were in no packet

    def packets(self, stream: av.AudioStream) -> Iterator[Any]:
        """Those of `stream`."""
        container: Any = stream.container
        for packet in container.demux():
            if packet.pos is not None:
                framing = max(packet.pos - self._payload, self._framing or 0)
                if self._framing is not None:
                    self._largest_skip = max(self._largest_skip, framing - self._framing)
                self._framing = framing
            self._payload += packet.size
            if packet.stream is stream:
                yield packet
            elif packet.pts is not None and packet.time_base:
                end = (packet.pts + (packet.duration or 0)) * packet.time_base
                self.end_seconds = max(self.end_seconds, float(end))

    def explains_gaps(self, form: str) -> bool:
        """Whether gaps in the timestamps are where bytes were passed over. FLAC has no others."""
        return form == "flac" or (form in RESYNCHRONISED and self._largest_skip > FRAMING_BYTES)

    def stopped_early(self, size: int, seconds: float) -> bool:
        """Whether more bytes follow the last packet than a cut would leave."""
        left = size - self._payload - (self._framing or 0)
        return left > FRAMING_BYTES and left * seconds > LAST_PAGE_SECONDS * self._payload


def is_cut_short(source: IO[bytes] | Pipe, stream: av.AudioStream, end_seconds: float) -> bool:
    """`end_seconds` is on the stream's own clock.

    FFmpeg reads the length of Ogg and MP3 off the file's size, which hides a cut.
    """
    form = stream.container.format.name
    file, tail, size = ends(source)
    if form == "ogg":
        return not _ends_ogg_stream(tail)
    if form == "mp3":
        return size < mp3.promised_bytes(file)
    if form == "avi":
        file.seek(4)
        return size + 64 < int.from_bytes(file.read(4), "little", signed=True)
    if form in (*BARE, "mpeg", "mpegts"):
        return False  # these streams promise nothing; their duration is a guess
    tagged = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    if tagged and form == "matroska,webm":
        promised = 3600 * int(tagged[1]) + 60 * int(tagged[2]) + float(tagged[3])
    elif stream.duration and stream.time_base:
        promised = float(stream.duration * stream.time_base)
        if form != "asf":  # whose streams all state the file's length
            promised += max(0, float((stream.start_time or 0) * stream.time_base))
    else:
        return False
    return end_seconds < 0.99 * promised - TOLERANCE_SECONDS


def ends(source: IO[bytes] | Pipe) -> tuple[IO[bytes], bytes, int]:
    """A file that holds at least the headers, then the last bytes, and the size."""
    if isinstance(source, Pipe):
        while source.read(TAIL_BYTES):  # what follows the audio counts too
            pass
        source.check()
        return source.head, source.tail, source.size
    size = source.seek(0, os.SEEK_END)
    source.seek(max(0, size - TAIL_BYTES))
    return source, source.read(), size


def _ends_ogg_stream(tail: bytes) -> bool:
    """RFC 3533: the last page is flagged, and its segment table gives its length."""
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER_BYTES:
        return False
    table_end = OGG_HEADER_BYTES + page[OGG_HEADER_BYTES - 1]
    whole = len(page) >= table_end + sum(page[OGG_HEADER_BYTES:table_end])
    return whole and bool(page[5] & OGG_LAST_PAGE)
