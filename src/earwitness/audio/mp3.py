"""What an MP3's Xing header says: its size, and how much of its end is the encoder's padding."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

import av

DECODER_DELAY_SAMPLES = 529
FIRST_FRAME_BYTES = 192  # as far as the LAME extension goes
# The flags announce counts of frames and of bytes, a table of 100 bytes, and a quality.
COUNTS = re.compile(rb"(?s)(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})")
PADDING = re.compile(rb"(?s)(?:Xing|Info)\0\0\0\x0f(.{4}).{108}(?:LAME|Lavf|Lavc).{17}(.{3})")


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


def _first_frame(file: IO[bytes]) -> bytes:
    """It follows any ID3 tag."""
    file.seek(0)
    tag = file.read(10)
    tag_bytes = 10 + sum(byte << 7 * n for n, byte in enumerate(reversed(tag[6:])))
    file.seek(tag_bytes if tag.startswith(b"ID3") else 0)
    return file.read(FIRST_FRAME_BYTES)
