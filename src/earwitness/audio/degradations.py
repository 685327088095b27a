"""What happens to speech on its way to a file: noise, rooms, microphones and speed."""

from contextlib import suppress

import av
import numpy as np

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform, limited


def with_noise(waveform: Waveform, noise: Waveform, snr_db: float) -> Waveform:
    return limited(waveform + under(waveform, noise, snr_db))


def under(waveform: Waveform, noise: Waveform, snr_db: float) -> Waveform:
    """`noise`, as long as `waveform` and `snr_db` below it."""
    noise = np.resize(noise, len(waveform))
    ratio = np.mean(waveform**2) / max(float(np.mean(noise**2)), 1e-20) / 10 ** (snr_db / 10)
    return np.asarray(np.sqrt(ratio) * noise)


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


def at_tempo(waveform: Waveform, factor: float) -> Waveform:
    """Played `factor` times as fast, at the same pitch."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("atempo", f"{factor:.3f}"), graph.add("abuffersink"))
    graph.configure()
    frame = av.AudioFrame.from_ndarray(waveform[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph.push(frame)
    graph.push(None)
    blocks = []
    with suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    return np.concatenate(blocks)


def at_pitch(waveform: Waveform, factor: float) -> Waveform:
    return at_tempo(at_speed(waveform, factor), 1 / factor)


def hum(samples: int, rng: np.random.Generator) -> Waveform:
    """Mains hum, or now and then a machine's whine, with its harmonics."""
    hertz = int(rng.choice([50, 60, 100, 120, int(rng.integers(80, 900))]))
    orders = np.arange(1, min(int(rng.integers(2, 40)), SAMPLE_RATE // 2 // hertz))
    spectrum = np.zeros(SAMPLE_RATE // 2 + 1, complex)
    phases = np.exp(2j * np.pi * rng.random(len(orders)))
    spectrum[hertz * orders] = phases * rng.random(len(orders)) * orders ** -rng.uniform(0, 1.5)
    return np.resize(np.fft.irfft(spectrum), samples).astype(np.float32)


def equalised(waveform: Waveform, spread_db: float, rng: np.random.Generator) -> Waveform:
    """Through a random response, smooth on a scale like the ear's, as a microphone has."""
    knots = rng.normal(0, spread_db, rng.integers(3, 16))
    places = np.log1p(np.linspace(0, 20, 801))
    levels_db = np.interp(places, np.linspace(0, places[-1], len(knots)), knots)
    return filtered(waveform, 10 ** (levels_db / 20))


def clipped(waveform: Waveform, share: float, *, soft: bool = False) -> Waveform:
    """`share` of the samples are driven past the limit."""
    driven = waveform / max(float(np.quantile(np.abs(waveform), 1 - share)), 1e-6)
    return np.asarray(np.tanh(driven) if soft else driven.clip(-1, 1), np.float32)


def with_losses(waveform: Waveform, share: float, rng: np.random.Generator) -> Waveform:
    """`share` of the packets of 20 ms are lost, and muted or replaced by the one before."""
    size, repeat, kept = SAMPLE_RATE // 50, rng.integers(2), waveform.copy()
    packets = kept[: len(kept) // size * size].reshape(-1, size)
    for lost in np.flatnonzero(rng.random(len(packets) - 1) < share):
        packets[lost + 1] = 0.8 * repeat * packets[lost]
    return kept


def with_echo(waveform: Waveform, gain: float, delays: np.ndarray) -> Waveform:
    """`delays` has each sample's, in seconds. One that wavers makes a chorus."""
    steps = np.arange(len(waveform))
    return limited(waveform + gain * np.interp(steps - delays * SAMPLE_RATE, steps, waveform, 0))


def quantised(waveform: Waveform, bits: float) -> Waveform:
    step = max(float(np.abs(waveform).max()), 1e-9) / 2 ** (bits - 1)
    return limited(np.round(waveform / step) * step)
