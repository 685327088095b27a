"""A pipe gives what its file gives, and gives it early."""

import io
import struct
import tempfile
import tracemalloc
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import RATE, Trickle, speech, tone, write

from earwitness.audio.arrays import ArrayDecoder
from earwitness.audio.decoding import Recording, read_waveform
from earwitness.audio.mixing import MIX, Mixer
from earwitness.audio.resampling import Resampler
from earwitness.audio.windows import Windowing, windows
from earwitness.errors import AudioError

STREAMED = {
    "a.wav": ("pcm_s16le", 16_000),
    "mulaw.wav": ("pcm_mulaw", 8000),
    "a.flac": ("flac", 16_000),
    "a.mp3": ("libmp3lame", 44_100),
    "low.mp3": ("libmp3lame", 16_000),
    "a.opus": ("libopus", 16_000),
    "a.webm": ("libopus", 16_000),
    "a.aac": ("aac", 16_000),
}
SPOOLED = {"a.m4a": ("aac", 16_000), "a.aiff": ("pcm_s16be", 16_000)}


def decoded(source):
    recording = Recording(source)
    try:
        samples = b"".join(block.tobytes() for block in recording)
    except AudioError as error:
        return str(error).partition(":")[2]
    return hash(samples), recording.seconds, recording.truncated, recording.damaged_packets


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, formats = tmp_path_factory.mktemp("formats"), STREAMED | SPOOLED
    return {
        name: write(folder / name, speech(), *how).read_bytes() for name, how in formats.items()
    }


@pytest.mark.parametrize("name", STREAMED | SPOOLED)
def test_whole_cut_joined_or_damaged_a_pipe_reads_as_its_file(files, name):
    data = files[name]
    cut, holed = data[: len(data) * 6 // 10], data[:9000] + bytes(700) + data[9700:]
    for variant in data, cut, holed, data * 2, data + b"TAG" + bytes(125), data[:5], b"":
        assert decoded(Trickle(variant)) == decoded(variant)


@pytest.mark.parametrize("length", range(RATE, RATE + 1200, 199))
def test_an_mp3_loses_its_padding_on_a_pipe_too(tmp_path, length):
    data = write(tmp_path / "a.mp3", [tone(2)[:length]] * 2, "libmp3lame").read_bytes()
    assert decoded(Trickle(data, most=7)) == decoded(data)


@pytest.mark.parametrize("name", STREAMED)
def test_four_seconds_come_out_before_six_have_gone_in(files, name):
    pipe = Trickle(files[name])
    blocks = iter(Recording(pipe))
    assert sum(len(next(blocks)) for _ in range(4)) == 4 * RATE
    assert pipe.data.tell() < len(files[name]) * 6 / 7.1


@pytest.mark.parametrize("size", [0x7FFFF024, 0xFFFFFFFF], ids=["sox", "ffmpeg"])
def test_a_wav_of_unknown_length_is_read_to_its_end_and_kept_nowhere(files, size, monkeypatch):
    header = bytearray(files["a.wav"][: files["a.wav"].index(b"data") + 8])
    header[4:8] = struct.pack("<I", size)
    header[-4:] = struct.pack("<I", size if size == 0xFFFFFFFF else 2 * RATE)  # for SoX's 2 GiB
    pipe = Trickle(bytes(header) + bytes(2 * RATE * 300), most=2**16)
    monkeypatch.setattr(tempfile, "TemporaryFile", io.BytesIO)  # so that a spool is counted
    recording = Recording(pipe)
    tracemalloc.start()
    try:
        assert sum(1 for _ in recording) == 300 and not recording.truncated
        assert tracemalloc.get_traced_memory()[1] < 2e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("length", [100, 200_000])
def test_a_failed_read_is_not_taken_for_the_end(files, length):
    with pytest.raises(AudioError, match="Connection reset"):
        read_waveform(Trickle(files["a.wav"][:length], failure=OSError(104, "Connection reset")))
    with pytest.raises(KeyboardInterrupt):
        read_waveform(Trickle(files["a.wav"][:length], failure=KeyboardInterrupt()))


@given(
    st.integers(0, 2**32),
    st.sampled_from([8000, RATE, 44_100, 48_000]) | st.integers(1000, 200_000),
    st.sampled_from([np.int16, np.float32, np.float64]),
    st.integers(1, 2),
)
def test_chunk_sizes_change_no_sample(seed, rate, kind, channels):
    rng = np.random.default_rng(seed)
    sound = rng.uniform(-1, 1, (int(rate * rng.uniform(0.1, 2.5)), channels))
    sound = (sound * (2**15 - 1 if kind is np.int16 else 1)).astype(kind)
    cuts = np.sort([0, 1, 2, *rng.integers(len(sound), size=rng.integers(60))])
    frames = chain.from_iterable(map(ArrayDecoder(rate), np.split(sound, cuts)))
    resampler, mixer = Resampler(), Mixer(channels, None)
    blocks = [mixer(block)[MIX] for frame in chain(frames, [None]) for block, _ in resampler(frame)]
    np.testing.assert_array_equal(np.concatenate(blocks), read_waveform((sound, rate)))


def test_a_pause_releases_the_window_before_speech_resumes():
    room = np.random.default_rng(0).normal(0, 1e-3, 20 * RATE).astype("f4")
    recording = Recording((np.append(speech()[: 4 * RATE], room), RATE))
    window = next(windows(recording, Windowing()))
    assert window.end == pytest.approx(4, abs=0.3) and recording.seconds <= 9
