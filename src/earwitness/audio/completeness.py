"""Whether a file holds all the audio that its container promises."""

import os
from typing import IO

import av

from earwitness.audio import mp3
from earwitness.audio.pipe import TAIL_BYTES, Pipe

TOLERANCE_SECONDS = 0.25  # codecs' delay and padding
UNKNOWN_RIFF_SIZE = 0x7FFF0000  # writers to a pipe declare about this, or more
LARGEST_SIGNED_RIFF_SIZE = 0x80001000
RIFF_HEADER_BYTES = 8
OGG_HEADER_BYTES = 27
OGG_LAST_PAGE = 4


def is_cut_short(source: IO[bytes] | Pipe, stream: av.AudioStream, decoded_seconds: float) -> bool:
    """FFmpeg reads the length of WAV, Ogg and MP3 off the file's size, which hides a cut."""
    container = stream.container
    file, tail, size = _ends(source)
    file.seek(0)
    start = file.read(RIFF_HEADER_BYTES)
    if (declared := _riff_size(start)) is not None:
        return size < declared < UNKNOWN_RIFF_SIZE and declared - size > 64
    if start.startswith(b"OggS"):
        return not _ends_ogg_stream(tail)
    if container.format.name == "mp3":
        return size < mp3.promised_bytes(file)
    if container.format.name in ("aac", "ac3", "amr", "eac3"):
        return False  # these bare streams promise nothing; their duration is a guess
    if stream.duration and stream.time_base:
        promised = float(stream.duration * stream.time_base)
    elif tagged := stream.metadata.get("DURATION"):  # Matroska's, as hours:minutes:seconds
        promised = sum(float(n) * 60**i for i, n in enumerate(reversed(tagged.split(":"))))
    else:
        return False
    return decoded_seconds < 0.99 * promised - TOLERANCE_SECONDS


def understates_length(start: bytes) -> bool:
    """SoX declares 2 GiB for a WAV of unknown length, and FFmpeg would stop reading there."""
    return UNKNOWN_RIFF_SIZE <= (_riff_size(start) or 0) <= LARGEST_SIGNED_RIFF_SIZE


def _riff_size(start: bytes) -> int | None:
    return int.from_bytes(start[4:], "little") if start.startswith(b"RIFF") else None


def _ends(source: IO[bytes] | Pipe) -> tuple[IO[bytes], bytes, int]:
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
