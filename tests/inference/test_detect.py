"""The shipped detector, on the faults that users meet in voice tools."""

import csv
import dataclasses
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from recordings import HUMAN, RATE, SAMPLES, SYNTHETIC, speech, tone, write

import earwitness
from earwitness.audio import compression, degradations
from earwitness.corpora.manifest import read_manifest
from earwitness.errors import AudioError


def records(run):
    return [json.loads(line) for line in run.out.splitlines()]


def test_a_verdict_a_signed_score_and_a_probability(default):
    human, fake = default.detect(HUMAN), default.detect(SYNTHETIC, prior=0.1)
    assert (human.verdict, fake.verdict) == ("bonafide", "spoof")
    assert human.score > 0 > fake.score
    assert fake.spoof_probability == pytest.approx(1 / (1 + 9 * np.exp(fake.score)), abs=1e-5)
    assert human.seconds == 7.1 and human.model == default.version
    assert 0 <= human.windows[0].start < human.windows[-1].end <= 7.1
    with pytest.raises(dataclasses.FrozenInstanceError):
        human.score = 0


@pytest.mark.parametrize("codec", [None, ("opus", 16_000, 16), ("mulaw", 8000, 0)])
def test_real_speech_is_not_accused_even_as_a_voice_note_or_call(default, shared, codec):
    (manifest,) = (shared / "samples").glob("*.csv")
    humans = [clip for clip in read_manifest(manifest) if clip.label == "bonafide"][::4]
    sounds = [speech(clip.path) for clip in humans]
    if codec:
        sounds = [
            compression.through_codec(s, compression.CODECS[codec[0]], *codec[1:]) for s in sounds
        ]
    found = list(default.detect_many((sound, RATE) for sound in sounds))
    assert len(found) > 15 and not any(record.verdict == "spoof" for record in found)
    assert np.median([record.score for record in found]) > 1


def test_a_fake_is_still_suspect_over_the_telephone(default):
    call = compression.encode(speech(SYNTHETIC), compression.CODECS["mulaw"], 8000)
    assert default.detect(call).score < 0


def test_a_score_depends_on_neither_batch_nor_order_nor_run(default):
    sounds = [(speech(path)[:n], RATE) for path in (HUMAN, SYNTHETIC) for n in (30_000, 99_999)]
    alone = [default.detect(sound).score for sound in sounds]
    together = [record.score for record in default.detect_many(sounds[::-1] + sounds)]
    assert together == pytest.approx(alone[::-1] + alone, abs=1e-4)
    assert [default.detect(sound).score for sound in sounds] == alone


@pytest.mark.parametrize("samples", [n + off for n in (64_000, 96_000) for off in (-1, 0, 1)])
def test_lengths_around_a_window(default, samples):
    record = default.detect((speech()[4000:][:samples], RATE))
    assert np.isfinite(record.score) and record.windows[-1].end <= record.seconds


def melody():
    times, notes = np.arange(RATE // 2) / RATE, [0, 4, 7, 12, 7, 4, 2, 5, 9, 5, 2, 0]
    partials = np.arange(1, 7)[:, None]
    waves = [np.sin(2 * np.pi * 220 * 2 ** (n / 12) * partials * times) / partials for n in notes]
    return np.concatenate([0.2 * wave.sum(0) * np.exp(-4 * times) for wave in waves])


NOT_SPEECH = {
    "nothing": lambda: np.zeros(0),
    "one sample": lambda: np.ones(1),
    "one word": lambda: speech()[6000:12_000],
    "silence": lambda: np.zeros(5 * RATE),
    "offset": lambda: np.full(5 * RATE, 0.3),
    "white noise": lambda: degradations.coloured_noise(9 * RATE, 0, np.random.default_rng(0)),
    "brown noise": lambda: degradations.coloured_noise(9 * RATE, 2, np.random.default_rng(0)),
    "tone": lambda: tone(5),
    "music": melody,
}


@pytest.mark.parametrize("kind", NOT_SPEECH)
def test_what_is_not_speech_gets_no_score_in_either_task(default, kind):
    sound = NOT_SPEECH[kind](), RATE
    record = default.detect(sound)
    assert (record.verdict, record.score, record.windows) == ("no_speech", None, ())
    json.dumps(dataclasses.asdict(record), allow_nan=False)
    assert default.embed(sound).vector is None
    assert default.verify(sound, sound).verdict == "no_speech"


@pytest.mark.parametrize("path", [HUMAN, SYNTHETIC])
def test_silence_gain_and_phase_do_not_move_a_verdict(default, path):
    sound, expected = speech(path), default.detect(path)
    for changed in np.pad(sound, 50_001), sound / 100, sound * 3, np.stack([sound, -sound]):
        record = default.detect((changed, RATE))
        assert record.verdict == expected.verdict
        assert record.score == pytest.approx(expected.score, abs=0.5)


def test_precisions_agree(default):
    exact = earwitness.load(precision="float32")
    for path in HUMAN, SYNTHETIC:
        assert exact.detect(path).score == pytest.approx(default.detect(path).score, abs=0.5)


def test_a_spliced_fake_is_located_and_keeps_the_file_from_passing(default):
    record = default.detect((np.concatenate([speech(), speech(SYNTHETIC), speech()]), RATE))
    lowest = min(record.windows, key=lambda window: window.score)
    assert 7 < (lowest.start + lowest.end) / 2 < 14
    assert record.verdict != "bonafide"


def test_the_callers_thread_count_is_left_alone():
    before = torch.get_num_threads()
    earwitness.load().detect((speech()[: RATE * 2], RATE))
    assert torch.get_num_threads() == before


def test_two_parties_can_be_scored_apart(cli, tmp_path):
    path = write(tmp_path / "call.wav", [speech()[:90_000], speech(SYNTHETIC)[:90_000]])
    apart = records(cli("detect", path, "--channel", "each"))
    assert [(r["channel"], r["score"] > 0) for r in apart] == [(1, True), (2, False)]
    assert records(cli("detect", path, "--channel", "2")) == apart[1:]


def test_one_bad_file_never_ends_a_batch(cli, default, tmp_path):
    bad, cut = tmp_path / "bad.wav", tmp_path / "cut.flac"
    bad.write_text("not audio")
    cut.write_bytes(HUMAN.read_bytes()[:70_000])
    run = cli("detect", bad, cut, tmp_path / "absent.csv", SAMPLES)
    found = records(run)
    assert run.status == 1 and "bad.wav" in run.err and "absent.csv" in run.err
    assert [r["score"] is None for r in found] == [True, False, True, False, False]
    assert [r["truncated"] for r in found] == [False, True, False, False, False]
    assert found[0]["verdict"] == "error" and found[3]["path"] == str(HUMAN)
    with pytest.raises(AudioError, match=r"bad\.wav"):
        default.detect(bad)


def test_names_stay_text_in_the_table_csv_and_plot(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "=1+1 [red]$\\x$\x1b[2J.flac"
    shutil.copy(SYNTHETIC, name)
    table = cli("detect", name, "--format", "table", "--plot", "plot.png").out
    assert "\x1b" not in table and "[red]" in table and "!!!" in table
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    (row,) = csv.DictReader(io.StringIO(cli("detect", name, "--format", "csv").out))
    assert row["path"] == f"'{name}" and row["verdict"] == "spoof"


def test_a_submission_has_a_number_for_every_clip(cli, tmp_path):
    write(tmp_path / "quiet.wav", np.zeros(RATE))
    (tmp_path / "m.csv").write_text(f"path,id\nquiet.wav,a\n{SYNTHETIC},b\n")
    run = cli("detect", tmp_path / "m.csv", "--format", "ara-df-track1", "-o", tmp_path / "s.zip")
    lines = zipfile.ZipFile(tmp_path / "s.zip").read("track1_preds.csv").decode().split()
    assert lines[:2] == ["audio_id,logit", "a,0.0"] and lines[2].startswith("b,-")
    assert "1 of 2" in run.err


def test_wrong_calls_exit_with_2_and_lose_nothing(cli, tmp_path):
    audio = shutil.copy(HUMAN, tmp_path)
    for options in ("-o", audio), ("--model", "nope"), ("--device", "tpu"), ("--prior", "1"):
        assert cli("detect", tmp_path, *options).status == 2
    assert cli("detect", "-o", audio, SYNTHETIC).status == 2  # as `-o *.flac` expands
    assert (tmp_path / HUMAN.name).read_bytes() == HUMAN.read_bytes()


def test_stdin_offline_and_without_heavy_imports(default):
    expected = default.detect(HUMAN).score
    program = (
        "import sys; sys.modules.update(torch=None, onnx=None, pyarrow=None, matplotlib=None)\n"
        "from earwitness.cli.app import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "detect", "-"],
        input=HUMAN.read_bytes(),
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)["score"] == pytest.approx(expected, abs=1e-4)
