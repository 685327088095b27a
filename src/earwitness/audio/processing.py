"""What software does to speech's short-time spectrum: suppressors, compressors and stretchers."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earwitness.audio.degradations import at_pitch
from earwitness.audio.waveform import SAMPLE_RATE, Waveform, limited

HOP_SAMPLES = 256
TAPER = np.sqrt(np.hanning(2 * HOP_SAMPLES + 1)[:-1])
ENVELOPE_BINS = 6  # 190 Hz
SHORTEST_PERIOD = SAMPLE_RATE // 500


def with_effort(waveform: Waveform, pitch: float, tilt_db: float) -> Waveform:
    """The same vocal tract at `pitch` times the pitch, and `tilt_db` brighter from 0 to 3 kHz, as
    a raised voice is."""
    shifted = np.resize(at_pitch(waveform, pitch), len(waveform))
    tilt = 10 ** (tilt_db / 20 * np.linspace(0, 8 / 3, HOP_SAMPLES + 1).clip(max=1))

    def envelope(power: np.ndarray) -> np.ndarray:
        """Over three frames, since the two are a little out of step."""
        return np.asarray(np.log(_blurred(power + np.roll(power, 1, 0) + np.roll(power, -1, 0))))

    wanted = envelope(_power(_spectra(waveform)))
    return _masked(shifted, lambda power: tilt * np.exp((wanted - envelope(power)).clip(-6, 6) / 2))


def denoised(waveform: Waveform, strength: float, floor_db: float) -> Waveform:
    """Spectral subtraction, as phones and calling apps apply it."""

    def gains(power: np.ndarray) -> np.ndarray:
        noise = power[power.sum(1).argsort()[: len(power) // 8 + 1]].mean(0)
        return np.asarray(np.sqrt((1 - strength * noise / power).clip(10 ** (floor_db / 10))))

    return _masked(waveform, gains)


def suppressed(waveform: Waveform, noisy: Waveform, rng: np.random.Generator) -> Waveform:
    """`noisy` as a neural suppressor leaves it, after RNNoise (Valin, arXiv 1709.08243).

    A comb at the pitch cleans between the harmonics. Each band then gets the ideal gain for
    `waveform`, with errors, and less what was already noise in that.
    """
    bands, heard, clean = _bands(int(rng.choice([22, 32, 64]))), _spectra(noisy), _spectra(waveform)
    speech, noise, level = (_power(one) @ bands.T for one in (clean, heard - clean, heard))
    noise += 10 ** rng.uniform(-0.5, 1.2) * np.quantile(speech, 0.15, axis=0)
    noise *= rng.lognormal(0, rng.uniform(0, 0.6), noise.shape)
    gains = rng.uniform(0.7, 1) * (speech / (speech + noise)) ** rng.uniform(0.5, 1.5)

    periods = np.fft.irfft(_power(clean))[:, SHORTEST_PERIOD:HOP_SAMPLES].argmax(1)
    earlier = _spectra(noisy, periods + SHORTEST_PERIOD)
    then = _power(earlier) @ bands.T
    alike = ((heard * earlier.conj()).real @ bands.T) ** 2 / (level * then)
    strength = (alike * (1 - gains**2) / (1e-3 + gains**2 * (1 - alike))).clip(0, 1)
    combed = heard + np.sqrt(strength * level / then) @ bands * earlier
    combed *= (_power(combed) / _blurred(_power(combed))).clip(0.01, 1) ** rng.uniform(0, 0.4)
    gains *= np.sqrt(level / (_power(combed) @ bands.T))
    return _waveform(combed * (gains @ bands), len(noisy))


def stretched(waveform: Waveform, factor: float) -> Waveform:
    """`factor` times as long at the same pitch, by a phase vocoder, which smears the phases."""
    spectra = _spectra(waveform)
    places = np.arange(0, len(spectra) - 1, 1 / factor).astype(int).clip(max=len(spectra) - 2)
    turns = np.diff(np.angle(spectra), axis=0)[places].cumsum(0) + np.angle(spectra[0])
    return _waveform(np.abs(spectra[places + 1]) * np.exp(1j * turns), len(places) * HOP_SAMPLES)


def compressed(waveform: Waveform, bands: int, ratio: float, range_db: float) -> Waveform:
    """A broadcaster's multiband compressor, acting on the top `range_db` of each band."""
    shapes = _bands(bands)

    def gains(power: np.ndarray) -> np.ndarray:
        levels = power @ shapes.T
        for frame in range(1, len(levels)):  # it acts at once, and lets go in about 100 ms
            levels[frame] = np.maximum(levels[frame], 0.7 * levels[frame - 1])
        over = (levels / levels.max(0) * 10 ** (range_db / 10)).clip(1)
        return np.asarray(over ** ((1 / ratio - 1) / 2) @ shapes)

    return _masked(waveform, gains)


def _bands(count: int) -> np.ndarray:
    """`[count, bins]`: triangles, spaced much as the ear's bands are, that add up to 1."""
    places = np.log1p(np.linspace(0, 12, HOP_SAMPLES + 1))
    steps = places / places[-1] * (count - 1) - np.arange(count)[:, None]
    return np.asarray((1 - np.abs(steps)).clip(0))


def _blurred(power: np.ndarray) -> np.ndarray:
    """Over frequency, too widely to follow harmonics."""
    bins = np.arange(HOP_SAMPLES + 1)
    blur = np.exp(-(((bins - bins[:, None]) / ENVELOPE_BINS) ** 2))
    return np.asarray(power @ (blur / blur.sum(0)))


def _spectra(waveform: Waveform, delays: np.ndarray | int = 0) -> np.ndarray:
    """`[frames, bins]`. Each frame may be taken up to a hop earlier."""
    padded = np.pad(waveform, (2 * HOP_SAMPLES, len(TAPER) - len(waveform) % HOP_SAMPLES))
    frames = sliding_window_view(padded, len(TAPER))
    return np.fft.rfft(frames[np.arange(HOP_SAMPLES, len(frames), HOP_SAMPLES) - delays] * TAPER)


def _power(spectra: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(spectra) ** 2 + 1e-20)


def _waveform(spectra: np.ndarray, samples: int) -> Waveform:
    frames = np.fft.irfft(spectra) * TAPER
    return limited((frames[:-1, HOP_SAMPLES:] + frames[1:, :HOP_SAMPLES]).ravel()[:samples])


def _masked(waveform: Waveform, gains: Callable[[np.ndarray], np.ndarray]) -> Waveform:
    """`gains` maps the short-time power spectra to a gain for each of their cells."""
    spectra = _spectra(waveform)
    return _waveform(spectra * gains(_power(spectra)), len(waveform))
