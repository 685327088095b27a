import shutil

import numpy as np
import pytest
import torch
from recordings import RATE, SYNTHETIC, speech, tone

from earwitness.audio import compression, degradations, processing
from earwitness.networks.quality import Quality
from earwitness.training.augmentation import STEPS, Augmenter, AugmentSettings


def rng(seed=0):
    return np.random.default_rng(seed)


def snr_db(clean, heard):
    return 10 * np.log10(np.mean(clean**2) / np.mean((heard - clean) ** 2))


@pytest.mark.parametrize("name", compression.CODECS)
def test_codecs_keep_the_pitch_at_each_of_their_settings(name):
    codec = compression.CODECS[name]
    if codec.encoder in compression.PROGRAMS and not shutil.which(codec.encoder):
        pytest.skip(f"needs {codec.encoder} on PATH")
    for rate_hz in codec.rates_hz:
        for kilobits in codec.kilobits[0], codec.kilobits[-1]:
            heard = compression.through_codec(tone(1.2), codec, rate_hz, kilobits)
            assert np.abs(np.fft.rfft(heard[2000:][:RATE])).argmax() == pytest.approx(440, abs=1)


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_noise_is_added_at_the_stated_ratio(slope):
    heard = degradations.with_noise(speech(), degradations.coloured_noise(RATE, slope, rng()), 15)
    assert snr_db(speech(), heard) == pytest.approx(15, abs=0.01)


def measure(window):
    return Quality()(torch.tensor(window)[None])[0, 0].tolist()


def test_a_room_keeps_the_timing_and_decays_as_stated():
    delayed = np.eye(1, 300, 200, np.float32)[0]
    np.testing.assert_allclose(degradations.in_room(speech(), delayed), speech(), atol=1e-5)
    response = degradations.room_response(0.6, 0, rng())
    early, late = response[400:1400].std(), response[5200:6200].std()
    assert 20 * np.log10(early / late) == pytest.approx(30, abs=3)


def test_speed_moves_length_and_pitch():
    fast = degradations.at_speed(tone(2.2), 1.1)
    assert len(fast) == pytest.approx(2 * RATE, abs=2)
    assert np.abs(np.fft.rfft(fast[:RATE])).argmax() == 484


def test_denoising_removes_noise_and_nothing_else():
    np.testing.assert_allclose(processing.denoised(speech(), 0, -20), speech(), atol=1e-5)
    noisy = degradations.with_noise(speech(), degradations.coloured_noise(9 * RATE, 0, rng()), 5)
    assert snr_db(speech(), processing.denoised(noisy, 2, -20)) > 8


def test_quality_follows_bandwidth_and_noise():
    seconds, bandwidth, dynamics = measure(speech())
    narrow = degradations.band_limited(speech(), 100, 3400)
    noisy = degradations.with_noise(speech(), degradations.coloured_noise(RATE, 0, rng()), 5)
    assert seconds == pytest.approx(len(speech()) / RATE)
    assert measure(narrow)[1] < 4.2 < bandwidth
    assert measure(noisy)[2] < dynamics - 10


def test_tempo_keeps_the_pitch_and_pitch_keeps_the_tempo():
    quick, high = degradations.at_tempo(tone(2.5), 1.25), degradations.at_pitch(tone(2), 1.1)
    assert [len(quick), len(high)] == pytest.approx([2 * RATE] * 2, rel=0.02)
    peaks = [np.abs(np.fft.rfft(sound[:RATE])).argmax() for sound in (quick, high)]
    assert peaks == pytest.approx([440, 484], abs=2)


def test_effort_and_stretching_move_what_they_should():
    raised = processing.with_effort(tone(2), 1.1, 0)
    longer = processing.stretched(tone(2), 1.25)
    assert [len(raised), len(longer)] == pytest.approx([2 * RATE, 2.5 * RATE], rel=0.02)
    peaks = [np.abs(np.fft.rfft(sound[:RATE])).argmax() for sound in (raised, longer)]
    assert peaks == pytest.approx([484, 440], abs=2)


def test_clipping_flattens_the_stated_share():
    assert np.mean(np.abs(degradations.clipped(speech(), 0.2)) == 1) == pytest.approx(0.2, abs=0.01)


def test_suppression_removes_noise_and_compression_dynamics():
    noisy = speech() + degradations.under(speech(), rng().normal(size=9 * RATE), 5)
    assert np.corrcoef(speech(), processing.suppressed(speech(), noisy, rng()))[0, 1] > 0.9
    np.testing.assert_allclose(processing.compressed(speech(), 4, 1, 30), speech(), atol=1e-5)
    assert measure(processing.compressed(speech(), 4, 8, 30))[2] < measure(speech())[2] - 10


@pytest.mark.parametrize("step", STEPS)
def test_each_step_of_augmentation_follows_its_seed(step, tmp_path):
    (tmp_path / "sounds.csv").write_text(f"path\n{SYNTHETIC}")
    lists = dict.fromkeys(("tunes", "talkers"), tmp_path / "sounds.csv")
    settings = AugmentSettings(**{step: 1}, **lists, codecs=["opus"])
    augment, clip = Augmenter(settings), speech()[: 2 * RATE]
    heard = augment(clip, rng(1))
    assert heard.dtype == np.float32 and np.isfinite(heard).all()
    np.testing.assert_array_equal(heard, augment(clip, rng(1)))
    assert not np.array_equal(heard, augment(clip, rng(2)))
    assert Augmenter(AugmentSettings())(clip, rng()) is clip


def test_a_numbered_channel_is_the_same_for_every_clip():
    augment = Augmenter(AugmentSettings(noise=1, snr_db=(200, 200), hum=1))
    one, other = (augment(clip, 7) - clip for clip in (speech()[:RATE] / 9, speech()[RATE:] / 9))
    assert np.corrcoef(one, other[:RATE])[0, 1] > 0.999
