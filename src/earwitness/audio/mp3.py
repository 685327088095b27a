"""What an MP3's headers say: where its frames are, its size, and how much of it is padding."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

import av

DECODER_DELAY_SAMPLES = 529
FIRST_FRAME_BYTES = 192  # as far as the LAME extension goes
# The flags announce counts of frames and of bytes, a table of 100 bytes, and a quality.
COUNTS = re.compile(rb"(?s)(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})")
PADDING = re.compile(rb"(?s)(?:Xing|Info)\0\0\0\x0f(.{4}).{108}(?:LAME|Lavf|Lavc).{17}(.{3})")
FRAME = re.compile(rb"(?s)\xff(?=[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef]|[\xf1\xf9].{4})")  # or ADTS
KILOBITS = (
    (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),  # MPEG 2 and 2.5
    (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
)
FEWEST_FRAMES, FRAMES_BYTES = 5, 8192


def promised_bytes(file: IO[bytes]) -> int:
    """0 without a header."""
    found = COUNTS.search(_first_frame(file)[:64])
    return int.from_bytes(found[1]) if found else 0


def without_padding(frames: Iterable[av.AudioFrame], head: IO[bytes]) -> Iterator[av.AudioFrame]:
    """FFmpeg drops the padding only when the size rules out joined files, so never on a pipe."""
    found = PADDING.search(_first_frame(head))
    count, delays = map(int.from_bytes, found.groups()) if found else (0, 0)
    held: list[tuple[av.AudioFrame, int]] = []  # with how many of their samples are sound
    for frame in frames:
        start = round((frame.time or 0) * frame.sample_rate)
        total = count * (1152 if frame.sample_rate >= 32_000 else 576)
        sound = total - delays % 4096 + DECODER_DELAY_SAMPLES - start
        if start < total and sound < frame.samples:
            held.append((frame, sound))
            continue
        yield from (whole for whole, _ in held)  # another file follows
        held.clear()
        yield frame
    for frame, sound in held:
        if sound > 0:  # MP3 decodes to [channels, samples]
            samples = frame.to_ndarray()[:, :sound].copy()
            part = av.AudioFrame.from_ndarray(samples, frame.format.name, frame.layout.name)
            part.sample_rate = frame.sample_rate
            yield part


def starts_with_frames(data: bytes, place: int = 0) -> bool:
    """Whether several MP3 or ADTS frames of one kind follow each other, which is no chance."""
    kind = data[place : place + 2]
    for _ in range(FEWEST_FRAMES):
        if not data.startswith(kind, place) or not FRAME.match(data, place):
            return False
        if not (size := _frame_bytes(data[place : place + 6])):
            return False
        place += size
    return True


def ends_with_frames(data: bytes) -> bool:
    starts = FRAME.finditer(data, max(0, len(data) - FRAMES_BYTES))
    return any(starts_with_frames(data, found.start()) for found in starts)


def id3_bytes(start: bytes) -> int:
    """The size of the ID3 tag that a file starts with, or 0."""
    size = 10 + sum(byte << 7 * n for n, byte in enumerate(reversed(start[6:10])))
    return size if start.startswith(b"ID3") else 0


def _frame_bytes(head: bytes) -> int:
    """0 for a head that no encoder writes."""
    version, layer, rate_index = head[1] >> 3 & 3, head[1] >> 1 & 3, head[2] >> 2 & 3
    if not layer:
        return int.from_bytes(head[3:6]) >> 5 & 0x1FFF if head[2] >> 6 == 1 else 0
    rate = (44_100, 48_000, 32_000, 0)[rate_index] // (4, 0, 2, 1)[version]
    bits = 1000 * KILOBITS[version == 3][(head[2] >> 4) - 1]
    return rate and (144 if version == 3 else 72) * bits // rate + (head[2] >> 1 & 1)


def _first_frame(file: IO[bytes]) -> bytes:
    """It follows any ID3 tag."""
    file.seek(0)
    file.seek(id3_bytes(file.read(10)))
    return file.read(FIRST_FRAME_BYTES)
