import numpy as np
import pytest
import torch
from recordings import RATE, speech, tone

from earwitness.audio import channels, quality
from earwitness.training.augmentation import Augmenter, AugmentSettings


def rng(seed=0):
    return np.random.default_rng(seed)


def snr_db(clean, heard):
    return 10 * np.log10(np.mean(clean**2) / np.mean((heard - clean) ** 2))


@pytest.mark.parametrize("name", channels.CODECS)
def test_codecs_keep_the_pitch_at_each_of_their_settings(name):
    codec = channels.CODECS[name]
    for rate_hz in codec.rates_hz:
        for kilobits in codec.kilobits[0], codec.kilobits[-1]:
            heard = channels.through_codec(tone(1.2), codec, rate_hz, kilobits)
            assert np.abs(np.fft.rfft(heard[2000:][:RATE])).argmax() == pytest.approx(440, abs=1)


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_noise_is_added_at_the_stated_ratio(slope):
    heard = channels.with_noise(speech(), channels.coloured_noise(RATE, slope, rng()), 15)
    assert snr_db(speech(), heard) == pytest.approx(15, abs=0.01)


def measure(window):
    return quality.measure(torch.tensor(window)[None])[0].tolist()


def test_a_room_keeps_the_timing_and_decays_as_stated():
    delayed = np.eye(1, 300, 200, np.float32)[0]
    np.testing.assert_allclose(channels.in_room(speech(), delayed), speech(), atol=1e-5)
    response = channels.room_response(0.6, 0, rng())
    early, late = response[400:1400].std(), response[5200:6200].std()
    assert 20 * np.log10(early / late) == pytest.approx(30, abs=3)


def test_speed_moves_length_and_pitch():
    fast = channels.at_speed(tone(2.2), 1.1)
    assert len(fast) == pytest.approx(2 * RATE, abs=2)
    assert np.abs(np.fft.rfft(fast[:RATE])).argmax() == 484


def test_denoising_removes_noise_and_nothing_else():
    np.testing.assert_allclose(channels.denoised(speech(), 0, -20), speech(), atol=1e-5)
    noisy = channels.with_noise(speech(), channels.coloured_noise(9 * RATE, 0, rng()), 5)
    assert snr_db(speech(), channels.denoised(noisy, 2, -20)) > 8


def test_quality_follows_bandwidth_and_noise():
    seconds, bandwidth, dynamics = measure(speech())
    narrow = channels.band_limited(speech(), 100, 3400)
    noisy = channels.with_noise(speech(), channels.coloured_noise(RATE, 0, rng()), 5)
    assert seconds == pytest.approx(len(speech()) / RATE)
    assert measure(narrow)[1] < 4.2 < bandwidth
    assert measure(noisy)[2] < dynamics - 10


def test_augmentation_follows_its_seed():
    steps = ("speed", "room", "noise", "band_limit", "denoise", "rawboost", "codec")
    augment, clip = Augmenter(AugmentSettings(**dict.fromkeys(steps, 1))), speech()[:RATE]
    np.testing.assert_array_equal(augment(clip, rng(1)), augment(clip, rng(1)))
    assert not np.array_equal(augment(clip, rng(1)), augment(clip, rng(2)))
    assert Augmenter(AugmentSettings())(clip, rng()) is clip
