"""Who speaks when, each with a verdict; findings; reasons; and what verify makes of them."""

import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import HUMAN, RATE, SYNTHETIC, in_turns, other_person, speech, write

import earwitness
from earwitness.audio import degradations
from earwitness.audio.compression import CODECS, through_codec
from earwitness.errors import AudioError, UsageError
from earwitness.inference.clustering import speakers
from earwitness.inference.detection import Detection

HALF = 56_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`interview.wav` has a person and a synthetic guest; `call.wav`, two people."""
    folder = tmp_path_factory.mktemp("voices")
    for name, guest in ("interview", speech(SYNTHETIC)), ("call", other_person()):
        sound, _ = in_turns(speech()[:HALF], guest, speech()[HALF:])
        write(folder / f"{name}.wav", sound)
    write(folder / "other.wav", other_person())
    return folder


def spans(turns):
    return np.array([(turn.start, turn.end) for turn in turns])


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(12, 150))
def test_any_number_of_speakers_is_found_in_any_order(seed, count, turns):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(turns) % count).repeat(rng.integers(6, 15, turns))
    vectors = (rng.normal(size=(count, 128))[truth] + rng.normal(size=(len(truth), 128))).astype(
        "f4"
    )
    found = speakers(vectors, vectors, rng.random(len(truth)) < 0.1)
    _, sizes = np.unique([found, truth], axis=1, return_counts=True)
    assert found.max() + 1 == count and np.sort(sizes)[-count:].sum() >= 0.98 * len(truth)


def test_the_synthetic_voice_is_named_and_the_person_cleared(default, folder):
    record = default.detect(folder / "interview.wav")
    person, guest = record.voices
    assert (record.verdict, guest.verdict, record.score) == ("spoof", "spoof", guest.score)
    assert person.score > 1.5 and (person.voice, guest.voice) == (1, 2)
    np.testing.assert_allclose(spans(guest.turns), [[4, 11.1]], atol=0.4)
    np.testing.assert_allclose(spans(person.turns), [[0.2, 3.5], [11.7, 15.1]], atol=0.4)
    assert {finding.voice for finding in record.findings} == {2}
    assert Detection.of(json.loads(json.dumps(record, default=vars))) == record


def test_one_voice_scores_as_it_does_without_voices(default):
    plain = earwitness.load(voices=False)
    for path in HUMAN, SYNTHETIC:
        assert default.detect(path).score == plain.detect(path).score
        np.testing.assert_array_equal(default.embed(path).vector, plain.embed(path).vector)


def test_a_known_voice_is_ignored_but_stays_in_the_record(cli, default, folder):
    record = default.detect(folder / "interview.wav", ignore=SYNTHETIC)
    assert [voice.ignored for voice in record.voices] == [False, True]
    assert record.score == record.voices[0].score and not record.findings
    assert default.detect(SYNTHETIC, ignore=SYNTHETIC).verdict == "no_speech"
    assert default.detect(SYNTHETIC, ignore=HUMAN).verdict == "spoof"
    run = cli("detect", folder / "interview.wav", "--ignore", SYNTHETIC, "--format", "table")
    assert "voice 2 (ignored)" in run.out
    assert cli("detect", HUMAN, "--ignore", "agent").status == 2


def test_a_part_is_judged_in_the_players_times(cli, default, folder):
    path = folder / "interview.wav"
    record = json.loads(cli("detect", path, "--start", "0:04", "--end", 11.2).out)
    ((turn,),) = (voice["turns"] for voice in record["voices"])
    assert record["score"] < -3 and 4 <= turn["start"] < 4.4 and turn["end"] <= 11.2
    assert default.detect(path, end=3.6).score > 0 and record["seconds"] > 15
    with pytest.raises(AudioError, match="before the start"):
        default.detect(path, start=60)
    with pytest.raises(UsageError):
        default.detect(path, start=5, end=2)
    assert cli("detect", path, "--start", "soon").status == 2


@pytest.mark.parametrize("leak", [0, 0.05])
@pytest.mark.parametrize("delay", [1, 7.5])
def test_channels_with_different_people_are_heard_apart(default, leak, delay):
    left = np.pad(speech(), (0, 9 * RATE))
    right = np.resize(np.pad(speech(SYNTHETIC), (int(delay * RATE), 10 * RATE)), len(left))
    record = default.detect((np.stack([left + leak * right, right + leak * left], 1), RATE))
    assert [(voice.channel, voice.score > 0) for voice in record.voices] == [(1, True), (2, False)]
    assert record.voices[1].turns[0].start == pytest.approx(delay, abs=1.1)


def test_one_person_in_stereo_is_still_mixed(default):
    record = default.detect((np.stack([speech(), 0.2 * speech()], 1), RATE))
    assert [voice.channel for voice in record.voices] == [None]
    assert record.score == pytest.approx(default.detect(HUMAN).score, abs=0.2)


def test_a_brief_fake_is_located_and_a_cut_between_takes_is_not(default):
    def around(insert):
        return default.detect((np.concatenate([speech(), insert, speech()[:80_000]]), RATE))

    record = around(speech(SYNTHETIC)[40_000:64_000])
    assert record.verdict != "bonafide"
    np.testing.assert_allclose(spans(record.findings), [[7.1, 8.6]], atol=0.8)
    record = around(speech()[40_000:64_000])
    assert (record.verdict, record.findings) == ("bonafide", ())


def test_more_speech_gives_a_surer_answer(default):
    assert default.detect((np.tile(speech(), 4), RATE)).score > default.detect(HUMAN).score + 0.5


def room(sound):
    return degradations.in_room(
        sound, degradations.room_response(0.8, -5, np.random.default_rng(0))
    )


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("too_short", lambda sound: sound[:24_000]),
        ("narrow_band", lambda sound: through_codec(sound, CODECS["mulaw"], 8000)),
        ("clipped", lambda sound: degradations.clipped(sound, 0.2)),
        ("reverberant", room),
        ("unfamiliar", lambda sound: sound * np.sin(0.3 * np.arange(len(sound)), dtype="f4")),
    ],
)
def test_what_weakened_the_evidence_is_named(default, reason, change):
    assert reason in default.detect((change(speech()), RATE)).reasons
    assert not default.detect(HUMAN).reasons


def test_an_uncertain_verdict_has_advice_and_no_probability(cli, tmp_path):
    path = write(tmp_path / "room.wav", room(speech()))
    record = json.loads(cli("detect", path).out)
    assert (record["verdict"], record["spoof_probability"]) == ("uncertain", None)
    table = cli("detect", path, "--format", "table").out
    assert "The room echoes" in table and "more of its speech" not in table
    assert "reverberant" in cli("detect", path, "--format", "csv").out


def test_rttm_a_report_and_a_plot(cli, folder, tmp_path):
    path = tmp_path / "a <b>&.wav"
    path.write_bytes((folder / "interview.wav").read_bytes())
    rttm, report, plot = (tmp_path / f"out.{suffix}" for suffix in ("rttm", "html", "svg"))
    for _ in range(2):  # each is known again as the command's own
        assert not cli("detect", path, "-o", rttm, "--report", report, "--plot", plot).status
    lines = [line.split() for line in rttm.read_text().splitlines()]
    assert [(len(line), line[1], line[7]) for line in lines] == [
        (10, "a_<b>&", f"voice{n}") for n in (1, 2, 1)
    ]
    page = report.read_text()
    assert hashlib.sha256(path.read_bytes()).hexdigest() in page and "default@" in page
    assert "Voice 2 sounds synthetic" in page and page.count("<rect") == 4
    assert "a <b>" not in page and "<script" not in page and "http" not in page.replace("http-", "")
    report.write_text("<p>Somebody's own page")
    assert cli("detect", path, "--report", report).status == 2


def test_verify_finds_the_known_person_among_the_voices(default, folder):
    record = default.verify(folder / "other.wav", folder / "call.wav")
    assert record.voice == 2 and record.speaker_score > 1
    np.testing.assert_allclose(spans(record.turns), [[4, 11]], atol=0.5)
    record = default.verify(HUMAN, folder / "interview.wav")
    assert (record.voice, record.recording_verdict, record.imitated) == (1, "spoof", False)
    assert record.verdict != "spoof" and record.bonafide_score > 0


def test_a_clone_says_whom_it_imitates_and_a_synthetic_known_side_is_named(default, folder):
    record = default.verify(SYNTHETIC, folder / "interview.wav")
    assert (record.verdict, record.voice, record.imitated) == ("spoof", 2, True)
    assert record.known_synthetic == str(SYNTHETIC)


def test_the_known_side_is_never_an_average_of_people(cli, default, folder, tmp_path):
    for known in folder / "call.wav", [HUMAN, folder / "other.wav"]:
        record = default.verify(known, (speech()[20_000:], RATE))
        assert (record.verdict, record.speaker_score) == ("uncertain", 0) and record.known_unclear
    picked = [default.verify(folder / "call.wav", HUMAN, voice=n).speaker_score for n in (1, 2)]
    assert picked[0] > 2 > picked[1]
    shared = default.verify([folder / "call.wav", folder / "interview.wav"], HUMAN)
    assert shared.verdict == "same_speaker"
    assert cli("verify", folder / "call.wav", HUMAN, "--voice", 3).status == 2

    assert default.embed(folder / "call.wav").vector is None
    run = cli("embed", folder / "call.wav", "-o", tmp_path / "a.npz")
    assert run.status == 1 and "holds 2 voices" in run.err and "--voice" in run.err
    assert not cli("embed", folder / "call.wav", "--voice", 1, "-o", tmp_path / "a.npz").status
    run = cli("verify", tmp_path / "a.npz", HUMAN, "--report", tmp_path / "a.html")
    assert json.loads(run.out)["speaker_score"] == pytest.approx(picked[0], abs=1e-3)
    assert "Probably the same person" in (tmp_path / "a.html").read_text()


def test_a_stream_and_the_command_give_the_same_running_verdicts(cli, default, folder):
    path, events = folder / "interview.wav", []
    with default.stream(RATE, claimed=HUMAN, on_event=events.append) as stream:
        for chunk in np.array_split(speech(path), 77):
            stream.feed(chunk)
    *printed, _ = map(
        json.loads, cli("detect", path, "--live", "--claimed", HUMAN).out.splitlines()
    )
    spelt = json.dumps(events, default=vars).replace("<stream>", str(path))
    assert json.loads(spelt) == printed
    assert events[0].verdict != "spoof" and events[-1].claim.voice == 1
    assert [voice.score > 0 for voice in events[-1].voices] == [True, False]


def test_embed_goes_on_where_it_stopped(cli, folder, tmp_path, monkeypatch):
    command = "embed", HUMAN, folder / "other.wav", "-o", tmp_path / "all.npz"
    with monkeypatch.context() as patch:
        patch.setattr("earwitness.cli.embed_command.write_embeddings", lambda *_: tmp_path.open())
        assert cli(*command).status == 1
    run = cli(*command)
    assert "2 of 2 were already" in run.err and [p.name for p in tmp_path.iterdir()] == ["all.npz"]
    first = np.load(tmp_path / "all.npz")["embeddings"][0]
    np.testing.assert_array_equal(first, earwitness.load().embed(HUMAN).vector)
