"""Audio without a header, as telephone systems store it. It has one channel."""

from dataclasses import dataclass, replace
from pathlib import PurePath

import av

from earwitness.errors import UsageError


@dataclass(frozen=True)
class RawFormat:
    codec: str
    unit_bytes: int
    """The fewest that decode."""
    rate: int | None = None
    """None where no rate is usual."""


ENCODINGS = {
    "mulaw": RawFormat("pcm_mulaw", 1, 8000),
    "alaw": RawFormat("pcm_alaw", 1, 8000),
    "s16le": RawFormat("pcm_s16le", 2),
    "s16be": RawFormat("pcm_s16be", 2),
    "f32le": RawFormat("pcm_f32le", 4),
    "u8": RawFormat("pcm_u8", 1),
    "gsm": RawFormat("gsm", 33, 8000),
    "wav49": RawFormat("gsm_ms", 65, 8000),
    "g722": RawFormat("g722", 1, 16_000),
    "vox": RawFormat("adpcm_ima_oki", 1, 8000),
}
# Asterisk's names for 16-bit samples.
LINEAR_RATES = {"": 8000, "44": 44_100} | {str(k): 1000 * k for k in (12, 16, 24, 32, 48, 96, 192)}
BY_SUFFIX = {
    **{f".{name}": ENCODINGS[name] for name in ("gsm", "wav49", "g722", "vox")},
    **dict.fromkeys((".ul", ".ulaw", ".mulaw", ".pcmu"), ENCODINGS["mulaw"]),
    **dict.fromkeys((".al", ".alaw", ".pcma"), ENCODINGS["alaw"]),
    **{f".sln{k}": replace(ENCODINGS["s16le"], rate=rate) for k, rate in LINEAR_RATES.items()},
}


def encoding_of(name: str, encoding: str | None, rate: int | None) -> RawFormat | None:
    """The one that was asked for, or else that of the suffix of the file's `name`."""
    if encoding is not None and encoding not in ENCODINGS:
        raise UsageError(f"the encoding must be one of {', '.join(ENCODINGS)}, not {encoding!r}")
    found = ENCODINGS[encoding] if encoding else BY_SUFFIX.get(PurePath(name).suffix.lower())
    if found and not (rate or found.rate):
        raise UsageError(f"the encoding {encoding} needs a rate as well")
    return found and replace(found, rate=rate or found.rate)


class RawDecoder:
    """Takes pieces that may end anywhere."""

    def __init__(self, encoding: RawFormat) -> None:
        decoder = av.CodecContext.create(encoding.codec, "r")
        assert isinstance(decoder, av.AudioCodecContext) and encoding.rate
        decoder.sample_rate, decoder.layout = encoding.rate, av.AudioLayout("mono")
        self._decoder, self._unit_bytes, self._pending = decoder, encoding.unit_bytes, b""

    def __call__(self, piece: bytes) -> list[av.AudioFrame]:
        data = self._pending + piece
        whole = len(data) - len(data) % self._unit_bytes
        self._pending = data[whole:]
        return self._decoder.decode(av.Packet(data[:whole])) if whole else []
