"""RawBoost: convolutive, impulsive and stationary noise (Tak et al., arXiv 2111.04433)."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.errors import UsageError

NOTCHES = 5
CENTRE_HZ = (20, 8000)
WIDTH_HZ = (100, 1000)
TAPS = (10, 100)
EDGE_MARGIN_HZ = 0.001
POWERS = 5
HARMONIC_GAIN_DB = (-20, -5)
LARGEST_IMPULSE_SHARE = 0.1
IMPULSE_GAIN = 2
SNR_DB = (10, 40)
BLOCK_SAMPLES = 4096


def band_stop(taps: int, low_hz: float, high_hz: float) -> Waveform:
    """A Hamming-window FIR filter of odd length, at no particular gain."""
    lags = np.arange(taps) - taps // 2
    low, high = 2 * low_hz / SAMPLE_RATE, 2 * high_hz / SAMPLE_RATE
    ideal = (lags == 0) - high * np.sinc(high * lags) + low * np.sinc(low * lags)
    return np.asarray(ideal * np.hamming(taps), np.float32)


def _random_filter(gain_db: float, rng: np.random.Generator) -> Waveform:
    """A cascade of notches whose peak response is `gain_db`."""
    notches = []
    for _ in range(NOTCHES):
        centre, width = rng.uniform(*CENTRE_HZ), rng.uniform(*WIDTH_HZ)
        low = max(centre - width / 2, EDGE_MARGIN_HZ)
        high = min(centre + width / 2, SAMPLE_RATE / 2 - EDGE_MARGIN_HZ)
        notches.append(band_stop(int(rng.integers(*TAPS)) | 1, low, high))
    cascade = reduce(np.convolve, notches)
    peak = np.abs(np.fft.rfft(cascade, BLOCK_SAMPLES)).max()
    return np.asarray(cascade * 10 ** (gain_db / 20) / peak, np.float32)


def filtered_sum(signals: list[Waveform], filters: list[Waveform]) -> Waveform:
    """The sum of each signal through its own odd-length filter, without delay (overlap-save)."""
    samples, delay = len(signals[0]), max(map(len, filters)) // 2
    hop = BLOCK_SAMPLES - 2 * delay
    padded = np.zeros((len(signals), -(-samples // hop) * hop + 2 * delay), np.float32)
    aligned = np.zeros((len(signals), 1, BLOCK_SAMPLES), np.float32)
    for row, (signal, taps) in enumerate(zip(signals, filters, strict=True)):
        padded[row, delay : delay + samples] = signal
        aligned[row, 0, delay - len(taps) // 2 :][: len(taps)] = taps
    blocks = np.lib.stride_tricks.sliding_window_view(padded, BLOCK_SAMPLES, axis=1)[:, ::hop]
    mixed = np.fft.irfft((np.fft.rfft(blocks) * np.fft.rfft(aligned)).sum(axis=0))
    return np.asarray(mixed[:, 2 * delay :].reshape(-1)[:samples], np.float32)


def _limited(waveform: Waveform) -> Waveform:
    return waveform / max(float(np.abs(waveform).max()), 1.0)


def _convolutive(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    powers, filters = [waveform], [_random_filter(0, rng)]
    for _ in range(POWERS - 1):
        powers.append(powers[-1] * waveform)
        filters.append(_random_filter(rng.uniform(*HARMONIC_GAIN_DB), rng))
    mixed = filtered_sum(powers, filters)
    return _limited(mixed - mixed.mean())


def _impulsive(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    count = int(len(waveform) * rng.uniform(0, LARGEST_IMPULSE_SHARE))
    struck = rng.choice(len(waveform), count, replace=False, shuffle=False)
    result = waveform.copy()
    result[struck] *= 1 + IMPULSE_GAIN * rng.uniform(-1, 1, (2, count)).prod(axis=0)
    return _limited(result)


def _stationary(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    white = rng.standard_normal(len(waveform), np.float32)
    noise = filtered_sum([white], [_random_filter(0, rng)])
    gain = np.linalg.norm(waveform) / np.linalg.norm(noise) / 10 ** (rng.uniform(*SNR_DB) / 20)
    return waveform + float(gain) * noise


def _parallel(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    return _limited(_convolutive(waveform, rng) + _impulsive(waveform, rng))


MODES: dict[int, tuple[Callable[[Waveform, np.random.Generator], Waveform], ...]] = {
    1: (_convolutive,),
    2: (_impulsive,),
    3: (_stationary,),
    4: (_convolutive, _impulsive, _stationary),
    5: (_convolutive, _impulsive),
    6: (_convolutive, _stationary),
    7: (_impulsive, _stationary),
    8: (_parallel,),
}


def rawboost(waveform: Waveform, mode: int, rng: np.random.Generator) -> Waveform:
    """A distorted copy of the same length. `mode` is numbered as in the authors' code."""
    if mode not in MODES:
        raise UsageError(f"the RawBoost mode must be from 1 to {len(MODES)}, not {mode}")
    for stage in MODES[mode] if len(waveform) else ():
        waveform = stage(waveform, rng)
    return waveform
