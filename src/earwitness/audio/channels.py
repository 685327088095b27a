"""What happens to speech on its way to a file: codecs, noise, rooms, microphones and speed."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import av
import numpy as np

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform


@dataclass(frozen=True)
class Codec:
    encoder: str
    container: str
    rates_hz: Sequence[int]
    kilobits: Sequence[int] = (0,)


CODECS = {
    "opus": Codec("libopus", "ogg", (16_000,), (8, 12, 16, 16, 20, 24, 32)),
    "mp3": Codec("libmp3lame", "mp3", (16_000, 22_050, 44_100), (32, 32, 48, 64)),
    "aac": Codec("aac", "adts", (16_000, 32_000), (16, 24, 32, 48)),
    "mulaw": Codec("pcm_mulaw", "wav", (8000,)),
    "alaw": Codec("pcm_alaw", "wav", (8000,)),
    "g722": Codec("g722", "wav", (16_000,)),
    "g726": Codec("g726", "wav", (8000,), (24, 32)),
    "opus-narrow": Codec("libopus", "ogg", (8000,), (6, 8, 12)),
}


def encode(waveform: Waveform, codec: Codec, rate_hz: int, kilobits: int = 0) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format=codec.container) as container:
        stream = cast(av.AudioStream, container.add_stream(codec.encoder, rate_hz, layout="mono"))
        if kilobits:
            stream.codec_context.bit_rate = kilobits * 1000
        frame = av.AudioFrame.from_ndarray(limited(waveform)[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def through_codec(waveform: Waveform, codec: Codec, rate_hz: int, kilobits: int = 0) -> Waveform:
    return read_waveform(encode(waveform, codec, rate_hz, kilobits))


def limited(waveform: np.ndarray) -> Waveform:
    return np.asarray(waveform / max(1.0, float(np.abs(waveform).max())), np.float32)


def with_noise(waveform: Waveform, noise: Waveform, snr_db: float) -> Waveform:
    noise = np.resize(noise, len(waveform))
    ratio = np.mean(waveform**2) / max(float(np.mean(noise**2)), 1e-20) / 10 ** (snr_db / 10)
    return limited(waveform + np.sqrt(ratio) * noise)


def coloured_noise(samples: int, slope: float, rng: np.random.Generator) -> Waveform:
    """Power falls as frequency to the `slope`: 0 is white, 1 pink and 2 brown."""
    hertz = np.fft.rfftfreq(SAMPLE_RATE, 1 / SAMPLE_RATE)
    return filtered(rng.standard_normal(samples, np.float32), hertz.clip(50) ** (-slope / 2))


def filtered(waveform: Waveform, gains: np.ndarray) -> Waveform:
    """Apply `gains`, spread evenly from 0 Hz to half the sample rate."""
    size = 1 << len(waveform).bit_length()
    curve = np.interp(np.linspace(0, 1, size // 2 + 1), np.linspace(0, 1, len(gains)), gains)
    return limited(np.fft.irfft(np.fft.rfft(waveform, size) * curve)[: len(waveform)])


def room_response(decay_seconds: float, direct_db: float, rng: np.random.Generator) -> Waveform:
    """A direct path `direct_db` above a diffuse tail that falls 60 dB in `decay_seconds`."""
    times = np.arange(round(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tail = coloured_noise(len(times), rng.uniform(0, 0.7), rng) * 1e-3 ** (times / decay_seconds)
    tail[times < rng.uniform(0.002, 0.012)] = 0
    tail *= 10 ** (-direct_db / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return np.asarray(tail, np.float32)


def in_room(waveform: Waveform, response: Waveform) -> Waveform:
    delay = int(np.abs(response).argmax())
    size = 1 << (len(waveform) + len(response)).bit_length()
    response = response / max(float(np.linalg.norm(response)), 1e-20)
    heard = np.fft.irfft(np.fft.rfft(waveform, size) * np.fft.rfft(response, size))
    return limited(heard[delay : delay + len(waveform)])


def at_speed(waveform: Waveform, factor: float) -> Waveform:
    """Played `factor` times as fast, to the nearest 1 %, pitch included."""
    return read_waveform((waveform, round(factor * 100) * SAMPLE_RATE // 100))


def band_limited(waveform: Waveform, low_hz: float, high_hz: float) -> Waveform:
    hertz = np.linspace(1, SAMPLE_RATE / 2, 801)
    return filtered(waveform, ((1 + (low_hz / hertz) ** 4) * (1 + (hertz / high_hz) ** 64)) ** -0.5)


def denoised(waveform: Waveform, strength: float, floor_db: float) -> Waveform:
    """Spectral subtraction, as phones and calling apps apply it."""
    size, hop = 512, 256
    taper = np.sqrt(np.hanning(size + 1)[:-1])
    padded = np.pad(waveform, (hop, size - len(waveform) % hop))
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, size)[::hop] * taper)
    power = np.abs(spectra) ** 2 + 1e-20
    noise = power[power.sum(1).argsort()[: len(power) // 8 + 1]].mean(0)
    gains = np.sqrt((1 - strength * noise / power).clip(10 ** (floor_db / 10)))
    frames = np.fft.irfft(spectra * gains) * taper
    return limited((frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(waveform)])
