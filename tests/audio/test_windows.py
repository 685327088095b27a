from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from recordings import RATE, speech

from earwitness.audio.windows import SHORTEST_SAMPLES, Windowing, windows

SIZE, HOP = 64_600, 32_300
LENGTHS = st.builds(
    lambda hops, off: hops * HOP + off, st.integers(1, 6), st.integers(-1, 1)
) | st.integers(1, 300_000)


def cut(waveform, mode, block=RATE):
    blocks = (waveform[n : n + block] for n in range(0, len(waveform), block))
    return list(windows(blocks, Windowing(mode=mode, samples=SIZE, hop=HOP)))


def ramp(length):
    return np.arange(length, dtype=np.float32)


@given(LENGTHS, st.sampled_from([999, RATE, 10**6]))
@example(SIZE - 1, RATE)
@example(SIZE, RATE)
@example(SIZE + 1, RATE)
@example(SIZE + HOP + 1, RATE)
def test_sliding_windows_hop_and_the_last_is_end_aligned(length, block):
    starts = sorted({*range(0, length - SIZE + 1, HOP), max(0, length - SIZE)})
    found = cut(ramp(length), "sliding", block)
    assert [round(window.start * RATE) for window in found] == starts
    assert found[-1].end == length / RATE
    for start, window in zip(starts, found, strict=True):
        np.testing.assert_array_equal(window.samples, np.resize(ramp(length)[start:][:SIZE], SIZE))


@given(LENGTHS)
def test_crops_are_tiled_not_padded(length):
    for mode, start in ("start", 0), ("centre", max(0, length - SIZE) // 2):
        (window,) = cut(ramp(length), mode)
        np.testing.assert_array_equal(window.samples, np.resize(ramp(length)[start:][:SIZE], SIZE))


@given(LENGTHS)
def test_whole_mode_holds_each_sample_once(length):
    found = cut(ramp(length), "whole")
    kept = np.concatenate([[], *(window.samples for window in found)])
    np.testing.assert_array_equal(kept, ramp(length if length >= SHORTEST_SAMPLES else 0))
    assert all(len(window.samples) <= 1.5 * SIZE for window in found)


def test_speech_windows_skip_pauses_and_never_overlap():
    pause = np.random.default_rng(0).normal(0, 1e-3, 5 * RATE).astype("f4")
    found = cut(np.concatenate([pause, speech(), pause, speech(), pause]), "speech")
    first = len(speech()) / RATE + 5
    assert found[0].start == pytest.approx(5.2, abs=0.3)
    assert all(a.end <= b.start for a, b in pairwise(found))
    assert not any(w.start < first + 4.9 and w.end > first + 0.1 for w in found)
    assert sum(len(w.samples) for w in found) == pytest.approx(2 * len(speech()), rel=0.15)


@pytest.mark.parametrize(("block", "gain"), [(777, 1), (10**6, 1), (RATE, 2**-9), (RATE, 2**15)])
def test_speech_windows_depend_on_neither_blocks_nor_gain(block, gain):
    expected, found = cut(speech(), "speech"), cut(speech() * gain, "speech", block)
    assert len(found) == len(expected)
    for one, other in zip(expected, found, strict=True):
        assert (one.start, one.end) == pytest.approx((other.start, other.end), abs=0.04)
