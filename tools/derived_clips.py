"""Keeps a changed copy of a clip as a FLAC file, for the tools that make training data."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from earwitness.audio.compression import Codec, encode
from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.corpora.manifest import Clip
from earwitness.files import replacing

FLAC = Codec("flac", "flac", (SAMPLE_RATE,))


def derived(
    clip: Clip, folder: Path, kind: str, change: Callable[[Waveform, np.random.Generator], Waveform]
) -> Clip:
    """The copy, in `folder / kind`. Its draws follow from the id; one that is there is kept."""
    number = zlib.crc32(clip.id.encode())
    name = f"{kind}/{number:08x}.flac"
    if not (path := folder / name).exists():
        sound = change(read_waveform(clip.path), np.random.default_rng(number))
        with replacing(path) as partial:
            partial.write_bytes(encode(sound, FLAC, SAMPLE_RATE))
    return replace(clip, path=path, id=name, listed=name)
