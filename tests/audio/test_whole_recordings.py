"""All the audio in a file is heard, at a player's times, or the recording says what was not."""

import io
import struct
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from recordings import HUMAN, RATE, SYNTHETIC, Trickle, ffmpeg, sox, speech, tone, write

from earwitness.audio.arrays import ArrayDecoder
from earwitness.audio.decoding import Recording, read_waveform, rereadable
from earwitness.audio.demuxing import SIGNATURE_BYTES
from earwitness.audio.headerless import BY_SUFFIX
from earwitness.audio.joins import Splitter
from earwitness.audio.speech import speech_frames
from earwitness.audio.windows import Windowing, windows
from earwitness.errors import AudioError, UsageError
from earwitness.tables.vocabulary import MEDIA_SUFFIXES

FIRST, SECOND = tone(2, 400), tone(2, 900)
# Each format's codec, and the name and bytes of what leads its samples.
STATED = {
    "wav": ("pcm_s16le", b"data", 8),
    "24.wav": ("pcm_s24le", b"data", 8),
    "mulaw.wav": ("pcm_mulaw", b"data", 8),
    "w64": ("pcm_s16le", b"data", 24),
    "aiff": ("pcm_s16be", b"SSND", 16),
    "caf": ("pcm_s16be", b"data", 16),
    "au": ("pcm_s16be", b".snd", 32),
    "flac": ("flac", b"fLaC", 42),
}
CODECS = {name: codec for name, (codec, *_) in STATED.items()} | {
    "mp3": "libmp3lame",
    "opus": "libopus",
    "oga": "flac",
    "webm": "libopus",
    "mka": "flac",
    "m4a": "aac",
    "alac.caf": "alac",
    "wv": "wavpack",
}
PICTURE = "-f", "lavfi", "-i", "color=s=32x32:r=2:d=18"
GAP = "asetpts='PTS+gte(T,7.1)*{}/TB'"


@pytest.fixture
def encoded(tmp_path):
    return lambda name, sound, rate=RATE: write(
        tmp_path / f"a.{name}", sound, CODECS[name], rate
    ).read_bytes()


def heard(data, **options):
    """The recording and its samples, which a pipe must give too."""
    whole, piped = (Recording(source, **options) for source in (data, Trickle(data, most=999)))
    samples = np.concatenate(list(whole))
    np.testing.assert_array_equal(np.concatenate(list(piped)), samples)
    assert (piped.truncated, piped.unheard) == (whole.truncated, whole.unheard)
    return whole, samples


def pitches(samples):
    """Of each two seconds."""
    starts = range(RATE // 2, len(samples) - RATE, 2 * RATE)
    return [np.abs(np.fft.rfft(samples[start : start + RATE])).argmax() for start in starts]


def assert_both(data):
    recording, samples = heard(data)
    assert pitches(samples) == [400, 900] and recording.seconds == pytest.approx(4, abs=0.1)
    assert not recording.truncated and not recording.unheard


def spans(source):
    return [
        (track.number, track.clock.shown(window.start), track.clock.shown(window.end))
        for track in Recording(source).tracks()
        for window in windows(track.blocks, Windowing())
    ]


@pytest.mark.parametrize("name", CODECS)
def test_joined_files_are_both_heard(encoded, name):
    assert_both(encoded(name, FIRST) + encoded(name, [SECOND] * 2, 48_000))


@pytest.mark.parametrize("name", CODECS)
def test_a_join_is_found_wherever_a_read_ends(encoded, name):
    first, second = encoded("flac", FIRST[:2000]), encoded(name, SECOND[:2000])
    for cut in range(-2, SIGNATURE_BYTES):
        end = len(first) + cut
        reads = iter([(first + second)[:end], (first + second)[end:]])
        splitter = Splitter(SimpleNamespace(read=lambda _, reads=reads: next(reads, b"")))
        assert b"".join(splitter.pieces()) == first and splitter.next_file()


def test_bytes_that_start_no_signature_do_not_wait_for_more():
    """Or each Ogg page would wait for the next, which takes a second."""
    splitter = Splitter(Trickle(page := b"x" * 100, failure=TimeoutError()))
    assert splitter.peek(len(page)) == page


@pytest.mark.parametrize("names", ["wav mp3", "mp3 wav", "flac mp3", "opus oga", "m4a aiff"])
def test_joined_files_may_differ_in_format(encoded, names):
    assert_both(b"".join(map(encoded, names.split(), (FIRST, SECOND))))


@pytest.mark.parametrize("size", [None, 0, 2**32 - 1], ids=["stated", "zero", "unknown"])
def test_a_wav_sent_in_chunks_has_no_seams(encoded, size):
    chunks = [bytearray(encoded("wav", part, 24_000)) for part in np.split(FIRST, 8)]
    bodies = [chunk[chunk.index(b"data") + 8 :] for chunk in chunks]
    for chunk in chunks if size is not None else ():
        struct.pack_into("<I", chunk, chunk.index(b"data") + 4, size)
    expected = read_waveform((np.frombuffer(b"".join(bodies), "<i2"), 24_000))
    np.testing.assert_allclose(heard(b"".join(chunks))[1], expected, atol=1e-4)


@pytest.mark.parametrize("name", STATED)
def test_audio_behind_a_stale_header_is_heard(encoded, name):
    stale, whole = encoded(name, FIRST[:1001]), encoded(name, np.append(FIRST, SECOND))
    _, mark, size = STATED[name]
    start = stale.index(mark) + size
    assert_both(stale[:start] + whole[start:])


def test_rf64_whole_stale_and_joined(tmp_path):
    first, second = (
        ffmpeg(
            "-i", write(tmp_path / "a.wav", sound), "-rf64", "always", tmp_path / "b.wav"
        ).read_bytes()
        for sound in (FIRST, SECOND)
    )
    assert first.startswith(b"RF64")
    assert_both(first + second)
    assert_both(first + second[-4 * RATE :])


def test_tags_are_not_audio_but_what_follows_them_is(encoded):
    data, more = encoded("24.wav", FIRST), encoded("24.wav", SECOND)[-6 * RATE :]
    note = b"LIST" + struct.pack("<I", 1001) + b"x" * 1001
    id3 = b"ID3\4\0\0\0\0\x10\0" + b"y" * 2048
    for tags in note, note + b"\0" + note, id3, b"TAG" + b"z" * 125, bytes(3000):
        recording, samples = heard(data + tags)
        assert len(samples) == len(FIRST) and not recording.unheard
    assert_both(data + note + b"\0" + more)


def test_what_cannot_be_heard_is_named(encoded):
    mp3 = encoded("mp3", SECOND)
    bare_frames, no_index = mp3[mp3.index(b"Info") + 200 :], encoded("m4a", SECOND)[:3000]
    for name in "flac", "opus", "m4a":
        assert "MP3 or AAC audio" in heard(encoded(name, FIRST) + bare_frames)[0].unheard
    data = encoded("wav", FIRST)
    assert f"a joined file at byte {len(data):,}" in heard(data + no_index)[0].unheard
    empty = data[: data.index(b"data") + 8]
    assert "many empty files" in heard(data + empty * 200 + data)[0].unheard


@pytest.mark.parametrize("name", ["flac", "opus", "webm", "mp3", "m4a"])
def test_a_hole_is_not_taken_for_a_pause(encoded, name):
    data = bytearray(encoded(name, speech()))
    data[len(data) * 4 // 10 : len(data) * 8 // 10] = bytes(
        len(data) * 8 // 10 - len(data) * 4 // 10
    )
    assert "damage" in heard(bytes(data))[0].unheard


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "ogg"])
def test_every_track_is_heard_unless_one_is_chosen(tmp_path, suffix):
    sounds = write(tmp_path / "1.wav", FIRST), write(tmp_path / "2.wav", SECOND)
    path = ffmpeg("-i", sounds[0], "-i", sounds[1], "-map", 0, "-map", 1, tmp_path / f"a.{suffix}")
    recording, samples = heard(path.read_bytes())
    assert pitches(samples) == [400, 900] and recording.seconds == pytest.approx(2, abs=0.1)
    assert pitches(heard(path.read_bytes(), track=2)[1]) == [900]
    with pytest.raises(AudioError, match="no track 3, only 2"):
        list(Recording(path, track=3))


def test_a_track_that_begins_in_mid_stream_is_heard(tmp_path):
    inputs = "-i", write(tmp_path / "long.wav", tone(60)), "-itsoffset", 30, "-i", SYNTHETIC
    path = ffmpeg(*inputs, "-map", 0, "-map", 1, "-b:a", "160k", tmp_path / "a.mpg")
    assert spans(path)[0][:2] == (2, pytest.approx(30.1, abs=0.3))


def test_a_track_in_an_unknown_codec_is_named(tmp_path):
    maps = "-map", 0, "-map", 0, "-c:a:0", "flac", "-c:a:1", "ac3"
    data = ffmpeg("-i", HUMAN, *maps, tmp_path / "a.mka").read_bytes().replace(b"A_AC3", b"A_XYZ")
    assert heard(data)[0].unheard == "track 2, as its codec is not supported"


@pytest.mark.parametrize(
    ("suffix", "gap"), [("webm", 20), ("mp4", 20), ("ogg", 20), ("ts", 20), ("mka", 36_000)]
)
def test_times_allow_for_a_gap(tmp_path, suffix, gap):
    both = write(tmp_path / "both.wav", np.append(speech(), speech(SYNTHETIC)))
    path = ffmpeg("-i", both, "-af", GAP.format(gap), tmp_path / f"gap.{suffix}")
    recording, _ = heard(path.read_bytes())
    assert recording.seconds == pytest.approx(14.2 + gap, abs=0.15)
    assert not recording.truncated and not recording.unheard
    found = spans(path)
    assert max(end for _, start, end in found if start < 7) < 7.3
    assert min(start for _, start, _ in found if start > 7) == pytest.approx(7.2 + gap, abs=0.3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "wmv"])
def test_times_allow_for_a_late_start(tmp_path, suffix):
    path = ffmpeg(*PICTURE, "-itsoffset", 10, "-i", SYNTHETIC, tmp_path / f"late.{suffix}")
    assert spans(path)[0][1] == pytest.approx(10.1, abs=0.3)
    recording, _ = heard(path.read_bytes())
    assert not recording.truncated and not recording.unheard


def test_amr_silence_frames_are_silence(tmp_path):
    paused = write(tmp_path / "a.wav", np.concatenate([speech(), np.zeros(20 * RATE), speech()]))
    path = sox(paused, "-r", 8000, "-t", "amr-nb", tmp_path / "a.amr")
    wideband = b"#!AMR-WB\n" + (b"\4" + bytes(17) + b"\x4c" + bytes(5) + b"\x7c" * 8) * 171
    in_video = ffmpeg("-i", path, "-c", "copy", tmp_path / "a.3gp").read_bytes()
    for data in path.read_bytes(), wideband, in_video:
        recording, _ = heard(data)
        assert recording.seconds == pytest.approx(34.2, abs=0.05) and not recording.unheard


@pytest.mark.parametrize("kind", ["-b 16", "-b 24", "-b 32", "-e float", "-e mu-law", "-b 8"])
def test_a_big_endian_wav(tmp_path, kind):
    big, little = (sox(HUMAN, end, *kind.split(), tmp_path / f"{end}.wav") for end in ("-B", "-L"))
    assert big.read_bytes().startswith(b"RIFX")
    np.testing.assert_array_equal(heard(big.read_bytes())[1], read_waveform(little))


HEADERLESS = {
    "ul": ("mulaw", "-t ul -r 8000"),
    "ULAW": ("mulaw", "-t ul -r 8000"),
    "al": ("alaw", "-t al -r 8000"),
    "alaw": ("alaw", "-t al -r 8000"),
    "sln": ("s16le", "-t s16 -r 8000"),
    "sln16": ("s16le", "-t s16 -r 16000"),
    "gsm": ("gsm", "-t gsm -r 8000"),
    "vox": ("vox", "-t vox -r 8000"),
    "wav49": ("wav49", "-t wav -e gsm -r 8000"),
}


@pytest.mark.parametrize("suffix", HEADERLESS)
def test_telephone_audio_is_read_by_its_suffix_or_as_told(tmp_path, suffix):
    encoding, form = HEADERLESS[suffix]
    path = sox(HUMAN, *form.split(), tmp_path / f"call.{suffix}")
    samples = read_waveform(path)
    assert np.corrcoef(samples[: len(speech())], speech())[0, 1] > 0.9
    data = path.read_bytes().rpartition(b"data")[2][4:] if suffix == "wav49" else path.read_bytes()
    told = heard(data, encoding=encoding, rate=int(form.split()[-1]))[1]
    with path.open("rb") as file:
        for same in told, read_waveform(rereadable(file)):
            np.testing.assert_array_equal(same, samples)


def test_a_header_wins_over_a_suffix_and_a_rate_is_never_guessed(tmp_path, encoded):
    for name in "wav", "mp3":
        (tmp_path / "a.ul").write_bytes(encoded(name, FIRST))
        assert pitches(read_waveform(tmp_path / "a.ul")) == [400]
    with pytest.raises(UsageError, match="s16le needs a rate"):
        Recording(b"", encoding="s16le")
    assert BY_SUFFIX.keys() <= MEDIA_SUFFIXES


def test_integers_are_scaled_by_the_width_that_they_need():
    values = (speech() * 2**15).astype(np.int64)
    wide = (values << 16).astype(np.int32)
    for same in values, values.tolist(), values.astype(np.int32), wide, values << 16, values << 48:
        np.testing.assert_array_equal(read_waveform((same, RATE)), speech())
    frames = chain.from_iterable(map(ArrayDecoder(RATE), np.split(values, 100)))
    np.testing.assert_array_equal(np.hstack([one.to_ndarray()[0] for one in frames]), speech())


@pytest.mark.parametrize(("gain", "offset"), [(0.05, 0.3), (0.05, -0.9), (1, 0.1), (0.01, 0.005)])
def test_an_offset_hides_no_speech(gain, offset):
    sound, pause = speech() * gain, np.zeros(3 * RATE)
    expected = sum(end - start for _, start, end in spans((sound, RATE)))
    opposite = np.stack([sound + offset, sound - offset])
    for shifted in sound + offset, np.concatenate([pause, sound + offset, pause]), opposite:
        found = list(windows(Recording((shifted, RATE)), Windowing()))
        assert sum(w.end - w.start for w in found) == pytest.approx(expected, abs=0.3)
        assert all(abs(w.samples.mean()) < 0.02 for w in found)


def test_what_no_player_makes_audible_is_not_speech(tmp_path):
    def at(dbfs):
        sound = speech() / np.abs(speech()).max() * 10 ** (dbfs / 20)
        return write(tmp_path / "a.wav", sound, "pcm_f32le")

    assert spans(at(-80)) and not spans(at(-101))
    assert not spans(ffmpeg("-i", at(-101), "-ar", 12_000, tmp_path / "a.mp3"))


def test_a_voice_too_high_for_the_speech_detector_is_found():
    raised = read_waveform((speech(SYNTHETIC), 36_000))
    assert not any(len(frame) for _, frame in speech_frames([raised]))
    assert spans((raised, RATE))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html><title>404</title>", "a web page"),
        (b"PK\3\4" + bytes(99), "an archive or a document"),
        (b"#EXTM3U\na.mp3\n", "a playlist"),
        (b"\0\0\0\x18ftypM4A " + bytes(99), "index is missing"),
        (b"RIFF\x99\0\0\0WAVEfmt ", "header is damaged"),
        (bytes(range(128, 256)) * 9, "give their encoding and rate"),
    ],
)
def test_a_cause_is_given_in_a_users_words(content, cause):
    for source in content, Trickle(content):
        with pytest.raises(AudioError, match=cause):
            read_waveform(source)
    with pytest.raises(AudioError, match="a binary file"):
        read_waveform(io.StringIO("text"))
