"""Calls that look right, and once gave a wrong answer."""

import gzip
import json
import multiprocessing
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from recordings import HUMAN, RATE, SYNTHETIC, ffmpeg, speech, write

from earwitness.inference.embeddings import write_embeddings

CUT = 50_000


def records(run):
    return [json.loads(line) for line in run.out.splitlines()]


def test_a_fake_on_any_track_is_found_beside_a_long_human_one(cli, default, tmp_path):
    long = write(tmp_path / "long.wav", np.tile(speech(), 3))
    path = ffmpeg(
        "-i", long, "-i", SYNTHETIC, "-map", 0, "-map", 1, "-c:a", "flac", tmp_path / "a.mka"
    )
    shown = []
    record = default.detect(path, on_window=shown.append)
    assert (record.verdict, record.track, record.tracks) == ("spoof", 2, 2)
    assert record.score == default.detect(SYNTHETIC).score and record.seconds == 21.3
    assert tuple(shown) == record.windows and {window.track for window in shown} == {1, 2}
    assert default.verify(HUMAN, path).verdict == "spoof"
    (first,) = records(cli("detect", path, "--track", 1, "--plot", tmp_path / "a.png"))
    assert first["score"] > 0 and (first["track"], first["unheard"]) == (1, None)
    assert "(track 2 of 2)" in cli("detect", path, "--format", "table").out


def test_unheard_audio_keeps_a_file_from_passing(cli, default, tmp_path):
    unreadable = write(tmp_path / "a.m4a", speech(SYNTHETIC), "aac").read_bytes()[:30_000]
    (path := tmp_path / "a.flac").write_bytes(HUMAN.read_bytes() + unreadable)
    record = default.detect(path)
    assert record.verdict == "uncertain" and record.score == default.detect(HUMAN).score
    trial = default.verify((speech()[:CUT], RATE), path)
    assert trial.verdict == "uncertain" and trial.unheard == record.unheard
    assert "not heard: a joined file" in cli("detect", path, "--format", "table").out


def test_a_folder_of_calls_says_what_it_skipped(cli, tmp_path):
    call = ffmpeg("-i", SYNTHETIC, "-f", "s16le", tmp_path / "call.sln16")
    for name in "notes.txt", "call.raw":
        shutil.copy(call, tmp_path / name)
    run = cli("detect", tmp_path, "--channel", "each")
    told = cli("detect", tmp_path / "call.raw", "--encoding", "s16le", "--rate", RATE)
    assert [record["verdict"] for record in records(run) + records(told)] == ["spoof"] * 2
    assert run.status == 0 and "skipped 2 files" in run.err and "1 .raw" in run.err
    assert cli("detect", call, "--encoding", "mp7").status == 2


def test_lists_of_any_suffix_are_lists(cli, tmp_path):
    write(tmp_path / "my file, 1.wav", np.zeros(RATE))
    (tmp_path / "a.txt").write_text('# calls\nmy file, 1.wav\r\n\n"my file, 1.wav"\n')
    (tmp_path / "b.txt").write_text("id\tpath\nb\tmy file, 1.wav\n")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b'path,id\n"my file, 1.wav",c\n'))
    (tmp_path / "d.xlsx").write_bytes(b"PK")
    *found, workbook = records(cli("detect", *sorted(tmp_path.glob("?.*"))))
    assert [r["id"] for r in found] == ["my file, 1.wav"] * 2 + ["b", "c"]
    assert {r["seconds"] for r in found} == {1} and "save the sheet as CSV" in workbook["error"]


@pytest.mark.parametrize(("form", "shown"), [("csv", "證言".encode()), ("table", rb"\u8b49\u8a00")])
def test_a_name_that_the_terminal_cannot_spell(tmp_path, form, shown):
    path = write(tmp_path / "證言.wav", np.zeros(RATE))
    command = [sys.executable, "-m", "earwitness", "detect", path, "--format", form]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert shown in subprocess.run(command, env=windows, capture_output=True, check=True).stdout


def test_a_generator_may_refill_its_buffer_and_close_its_files(default):
    def refilled():
        buffer = np.empty(CUT, np.float32)
        for path in (HUMAN, SYNTHETIC) * 2:
            buffer[:] = speech(path)[:CUT]
            yield buffer, RATE

    def opened():
        for path in (HUMAN, SYNTHETIC) * 2:
            with path.open("rb") as file:
                yield file

    for inputs in refilled, opened:
        found = list(default.detect_many(inputs()))
        assert [record.score > 0 for record in found] == [True, False] * 2
    assert found[1].path == str(SYNTHETIC)
    trials = default.verify_many((speech()[CUT:], RATE), refilled())
    assert [trial.bonafide_score > 0 for trial in trials] == [True, False] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_its_parents_model(default):
    sound, forks = (speech()[:CUT], RATE), multiprocessing.get_context("fork")
    expected, scores = default.detect(sound).score, forks.Queue()
    forks.Process(target=lambda: scores.put(default.detect(sound).score), daemon=True).start()
    assert scores.get(timeout=120) == expected


@pytest.fixture
def case(tmp_path):
    """The known person, a caller who is somebody else, and the caller saved twice more."""
    (folder := tmp_path / "case").mkdir()
    write(folder / "known.wav", speech(SYNTHETIC)[:CUT])
    caller = write(folder / "caller.flac", speech()[:CUT], "flac")
    write(folder / "copy.mp3", speech()[:CUT] / 2, "libmp3lame", 44_100)
    write(folder / "phone.wav", speech()[:CUT], "pcm_mulaw", 8000)
    return folder, caller


def test_the_questioned_audio_is_left_out_of_the_known_side(cli, default, case):
    folder, caller = case
    expected, run = default.verify(folder / "known.wav", caller), cli("verify", folder, caller)
    (found,) = records(run)
    assert found["speaker_score"] == expected.speaker_score < 0 and not expected.left_out
    copies = [str(folder / name) for name in ("caller.flac", "copy.mp3", "phone.wav")]
    assert found["left_out"].split(";") == copies and "left out of the known side" in run.err

    saved = folder / "case.npz"
    write_embeddings(saved, default.embed_many([caller, folder / "known.wav"]))
    (trials := folder / "t.txt").write_text(
        "case.npz caller.flac\nknown.wav;copy.mp3 caller.flac\n"
    )
    for trial in default.verify(saved, caller), *default.verify_trials(trials):
        assert trial.speaker_score == pytest.approx(expected.speaker_score, abs=1e-3)


def test_a_recording_alone_says_nothing_of_its_own_speaker(default):
    trial = default.verify(HUMAN, HUMAN.read_bytes())
    assert (trial.verdict, trial.speaker_score, trial.known_seconds) == ("uncertain", 0, 0)
    assert default.verify(SYNTHETIC, SYNTHETIC).verdict == "spoof"


def test_trials_take_a_channel(cli, tmp_path):
    write(tmp_path / "her.wav", speech()[CUT:])
    write(tmp_path / "call.wav", [speech()[:CUT], speech(SYNTHETIC)[:CUT]])
    (tmp_path / "t.txt").write_text("her.wav call.wav\ncall.wav call.wav\n")
    each = records(cli("verify", "--trials", tmp_path / "t.txt", "--channel", "each"))
    assert [r["questioned"] for r in each] == ["call.wav (channel 1)", "call.wav (channel 2)"] * 2
    assert [r["bonafide_score"] > 0 for r in each[:2]] == [True, False]
    assert [bool(r["left_out"]) for r in each] == [False, False, True, True]
    second = records(cli("verify", "--trials", tmp_path / "t.txt", "--channel", 2))
    assert second[0] == each[1] | {"questioned": "call.wav"}
