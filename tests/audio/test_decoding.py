import io
import os
import socket
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import HUMAN, RATE, speech, tone, write

from earwitness.audio.decoding import ArchiveMember, Recording, read_waveform
from earwitness.audio.windows import Windowing, windows
from earwitness.errors import AudioError

FORMATS = {
    "u8.wav": ("pcm_u8", 11_025),
    "s16.wav": ("pcm_s16le", 16_000),
    "s24.wav": ("pcm_s24le", 96_000),
    "double.wav": ("pcm_f64le", 44_100),
    "mulaw.wav": ("pcm_mulaw", 8000),
    "a.aiff": ("pcm_s16be", 22_050),
    "a.flac": ("flac", 48_000),
    "a.mp3": ("libmp3lame", 44_100),
    "a.opus": ("libopus", 48_000),
    "a.webm": ("libopus", 16_000),
    "a.m4a": ("aac", 32_000),
}


def drained(source, channel=None):
    recording = Recording(source, channel)
    return recording, np.concatenate(list(recording))


def pitch(waveform):
    return np.abs(np.fft.rfft(waveform[4000 : 4000 + RATE])).argmax()


@pytest.mark.parametrize("name", FORMATS)
def test_formats_decode_whole(tmp_path, name):
    recording, waveform = drained(write(tmp_path / name, tone(3), *FORMATS[name]))
    assert recording.seconds == pytest.approx(3, abs=0.08)
    assert pitch(waveform) == 440
    assert waveform.std() == pytest.approx(0.3 / 2**0.5, rel=0.1)
    assert not recording.truncated and not recording.damaged_packets


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"a.m4a"}))
def test_a_cut_file_is_read_as_far_as_it_goes_and_says_so(tmp_path, name):
    data = write(tmp_path / name, speech(), *FORMATS[name]).read_bytes()
    recording, _ = drained(data[: len(data) * 6 // 10])
    assert recording.truncated
    assert 2 < recording.seconds < 5.5


def test_a_wav_written_to_a_pipe_is_not_called_cut(tmp_path):
    data = bytearray(write(tmp_path / "a.wav", tone(1)).read_bytes())
    data[4:8] = data[data.index(b"data") + 4 : data.index(b"data") + 8] = b"\xff" * 4
    recording, _ = drained(bytes(data))
    assert (recording.seconds, recording.truncated) == (1, False)


def test_the_sound_of_a_video(tmp_path):
    assert pitch(read_waveform(write(tmp_path / "a.mp4", tone(2), "aac", video=True))) == 440


def test_an_mp3_named_wav(tmp_path):
    path = write(tmp_path / "a.wav", tone(2), "libmp3lame", form="mp3")
    assert pitch(read_waveform(path)) == 440


def test_asvspoof_flacs_that_libsndfile_rejects(shared):
    paths = list((shared / "samples/asvspoof2021-df").glob("*.flac"))
    assert paths
    for path in paths:
        recording, _ = drained(path)
        assert recording.seconds > 1 and not recording.truncated


def test_every_kind_of_source_gives_the_same_samples(tmp_path):
    data = HUMAN.read_bytes()
    (tmp_path / "shard").write_bytes(b"x" * 512 + data + b"y" * 99)
    reader, writer = os.pipe()

    def feed():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=feed).start()
    integers = (speech() * 2**15).astype(np.int16)
    with os.fdopen(reader, "rb") as pipe:
        for source in (
            str(HUMAN),
            data,
            io.BytesIO(data),
            pipe,
            ArchiveMember(tmp_path / "shard", 512, len(data)),
            (speech(), RATE),
            (integers, RATE),
            (np.stack([speech()] * 2), RATE),
            (np.stack([speech()] * 2, 1), RATE),
        ):
            np.testing.assert_array_equal(read_waveform(source), speech())


@pytest.mark.parametrize("channels", [2, 6, 8])
def test_channels_can_be_chosen(tmp_path, channels):
    path = write(tmp_path / "a.wav", [tone(2, 300 + 100 * n) for n in range(channels)])
    assert pitch(drained(path, channels)[1]) == 200 + 100 * channels
    with pytest.raises(AudioError, match=f"no channel 9, only {channels}"):
        drained(path, 9)


def test_opposite_phase_does_not_cancel(tmp_path):
    mixed = read_waveform(write(tmp_path / "a.wav", [speech(), -speech()]))
    np.testing.assert_allclose(mixed, speech(), atol=1e-4)


def test_joined_files_may_change_rate(tmp_path):
    parts = [write(tmp_path / f"{r}.aac", tone(2), "aac", r).read_bytes() for r in (16_000, 44_100)]
    assert drained(b"".join(parts))[0].seconds == pytest.approx(4, abs=0.3)


def test_samples_that_are_not_numbers_are_damage():
    recording, waveform = drained((np.append(tone(1), [np.nan, np.inf]), RATE))
    assert np.isfinite(waveform).all() and recording.damaged_packets


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"some text\n", "it is text")]
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=f"bad.wav.*{cause}"):
        read_waveform(tmp_path / "bad.wav")


def test_playlists_open_neither_files_nor_addresses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "private.wav", tone(1))
    write(tmp_path / "private.ts", tone(1), "aac")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        playlists = {
            "concat.wav": "ffconcat version 1.0\nfile private.wav\n",
            "local.m3u8": hls.format(tmp_path / "private.ts"),
            "remote.m3u8": hls.format(address),
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
        for source in [*playlists, address, "concat:private.wav"]:
            with pytest.raises(AudioError):
                read_waveform(source)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return [write(folder / name, tone(0.5), *how).read_bytes() for name, how in FORMATS.items()]


@given(st.integers(0, 2**32))
def test_damage_gives_finite_samples_or_a_named_error(small_files, seed):
    rng = np.random.default_rng(seed)
    for data in small_files:
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(rng.choice([80, len(data)]), size=3)] = rng.integers(256, size=3)
        try:
            assert np.isfinite(
                read_waveform(damaged[: rng.integers(2 * len(data))].tobytes())
            ).all()
        except AudioError as error:
            assert "cannot be read as audio" in str(error)


@pytest.mark.parametrize("mode", ["speech", "sliding", "start"])
def test_memory_does_not_grow_with_duration(tmp_path, mode):
    def peak(repeats):
        path = write(tmp_path / f"{repeats}.wav", np.tile(speech(), repeats))
        tracemalloc.start()
        assert sum(1 for _ in windows(Recording(path), Windowing(mode=mode)))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40) < 40 * speech().nbytes / 4
