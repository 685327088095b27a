"""Lossy codecs that speech is sent through, for augmentation."""

import io
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import av

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform, limited
from earwitness.errors import UsageError


@dataclass(frozen=True)
class Codec:
    encoder: str
    container: str
    rates_hz: Sequence[int]
    kilobits: Sequence[float] = (0,)


PROGRAMS = ("sox", "ffmpeg")
AMR_MODES = (4.75, 5.15, 5.9, 6.7, 7.4, 7.95, 10.2, 12.2)
CODECS = {
    "opus": Codec("libopus", "ogg", (16_000,), (8, 12, 16, 16, 20, 24, 32)),
    "mp3": Codec("libmp3lame", "mp3", (16_000, 22_050, 44_100), (32, 32, 48, 64)),
    "aac": Codec("aac", "adts", (16_000, 32_000), (16, 24, 32, 48)),
    "mulaw": Codec("pcm_mulaw", "wav", (8000,)),
    "alaw": Codec("pcm_alaw", "wav", (8000,)),
    "g722": Codec("g722", "wav", (16_000,)),
    "g726": Codec("g726", "wav", (8000,), (24, 32)),
    "opus-narrow": Codec("libopus", "ogg", (8000,), (6, 8, 12)),
    "g726-low": Codec("g726", "wav", (8000,), (16,)),
    "g723": Codec("g723_1", "nut", (8000,), (6.3,)),
    "amr": Codec("sox", "amr-nb", (8000,), (4.75, 4.75, 4.75, 5.15, 5.9, 7.4, 12.2)),
    "gsm": Codec("sox", "gsm", (8000,)),
    "speex": Codec("ffmpeg", "ogg", (8000, 16_000), (6, 8, 11, 15)),
}


def program_missing_for(name: str) -> str | None:
    encoder = CODECS[name].encoder
    return encoder if encoder in PROGRAMS and not shutil.which(encoder) else None


def encode(waveform: Waveform, codec: Codec, rate_hz: int, kilobits: float = 0) -> bytes:
    if codec.encoder in PROGRAMS:
        return _by_program(waveform, codec, rate_hz, kilobits)
    file = io.BytesIO()
    with av.open(file, "w", format=codec.container) as container:
        stream = cast(av.AudioStream, container.add_stream(codec.encoder, rate_hz, layout="mono"))
        if kilobits:
            stream.codec_context.bit_rate = round(kilobits * 1000)
        frame = av.AudioFrame.from_ndarray(limited(waveform)[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def _by_program(waveform: Waveform, codec: Codec, rate_hz: int, kilobits: float) -> bytes:
    """PyAV's wheels have no encoders for these."""
    sox = f"sox -R -V1 -t f32 -r {SAMPLE_RATE} -c 1 - -r {rate_hz}"
    match codec.container:
        case "amr-nb":
            command = f"{sox} -C {AMR_MODES.index(kilobits)} -t amr-nb -"
        case "gsm":
            command = f"{sox} -e gsm-full-rate -t wav -"
        case _:
            given = f"-f f32le -ar {SAMPLE_RATE} -i -"
            command = f"ffmpeg {given} -ar {rate_hz} -c:a libspeex -b:a {kilobits:g}k -f ogg -"
    try:
        samples = limited(waveform).tobytes()
        return subprocess.run(
            command.split(), input=samples, capture_output=True, check=True
        ).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise UsageError(f"augment.codecs: this fails, or is not installed: {command}") from None


def through_codec(waveform: Waveform, codec: Codec, rate_hz: int, kilobits: float = 0) -> Waveform:
    return read_waveform(encode(waveform, codec, rate_hz, kilobits))
