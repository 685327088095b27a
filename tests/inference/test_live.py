"""Scores arrive with the audio, and end on the whole file's record."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import HUMAN, RATE, SYNTHETIC, speech, write

import earwitness
from earwitness.audio.windows import Windowing
from earwitness.errors import AudioError, UsageError
from earwitness.models.config import DetectorConfig, Member, ModelConfig, NetworkConfig
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.folder import StoredModel, write_model
from earwitness.models.head_settings import PooledSettings
from earwitness.networks.stored_heads import learned_state, new_head

PATIENCE_SECONDS = 120


def tiny_model(folder, encoder, *members):
    """Each member is a precision and a kind of windows; two that differ need two passes."""
    torch.manual_seed(0)
    built, tensors = [], {}
    for number, (precision, mode) in enumerate(members):
        network = NetworkConfig(
            encoder=EncoderSettings(name=str(encoder), precision=precision),
            windows=Windowing(mode=mode),
            head=PooledSettings(),
        )
        built.append(Member(network=network, splice_prior=0.1))
        state = learned_state(new_head(network.head, network.encoder))
        for name, tensor in state.items():
            tensors[f"detector.{number}.heads.0.{name}"] = (
                tensor + torch.rand_like(tensor)
            ).numpy()
    config = ModelConfig(name="tiny", detector=DetectorConfig(members=tuple(built)))
    write_model(folder, StoredModel(config, tensors))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_encoder):
    return tiny_model(
        tmp_path_factory.mktemp("live"), tiny_encoder("dasheng"), ("float32", "speech")
    )


@pytest.fixture(scope="module")
def model(folder):
    return earwitness.load(folder)


@pytest.fixture(scope="module")
def talk():
    return np.concatenate([speech(), speech(SYNTHETIC)])


@pytest.fixture(scope="module")
def wav(tmp_path_factory, talk):
    return write(tmp_path_factory.mktemp("talk") / "talk.wav", talk)


def unnamed(record):
    fields = record if isinstance(record, dict) else json.loads(json.dumps(record, default=vars))
    return fields | {"path": None, "id": None}


@contextlib.contextmanager
def pipe_of(data, hold=lambda: None):
    """The writer keeps it open until `hold` returns."""
    reader, writer = os.pipe()

    def feed():
        with contextlib.suppress(BrokenPipeError), os.fdopen(writer, "wb") as pipe:
            pipe.write(data)
            pipe.flush()
            hold()

    threading.Thread(target=feed, daemon=True).start()
    with os.fdopen(reader, "rb") as pipe:
        yield pipe


@pytest.fixture
def piped(cli, monkeypatch, folder):
    def run(data, *options):
        with pipe_of(data) as pipe:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
            return cli("detect", "-", "--model", folder, *options)

    return run


@settings(max_examples=10)
@given(
    st.integers(0, 2**32),
    st.sampled_from([8000, RATE, 44_100]) | st.integers(8000, 96_000),
    st.booleans(),
)
def test_chunk_sizes_never_change_the_record(model, talk, seed, rate, integers):
    rng = np.random.default_rng(seed)
    sound = np.interp(np.arange(11 * rate) * RATE / rate, np.arange(len(talk)), talk)
    sound = (sound * 2**14).astype(np.int16) if integers else sound
    cuts = np.sort(rng.integers(len(sound), size=rng.choice([0, 5, 300])))
    with model.stream(rate) as stream:
        early = [window for chunk in np.split(sound, cuts) for window in stream.feed(chunk)]
    record = stream.finish()
    assert unnamed(record) == unnamed(model.detect((sound, rate)))
    assert len({window.score for window in record.windows}) > 1
    assert early and tuple(early) == record.windows[: len(early)]


def test_the_shipped_model_streams_a_channel_from_a_reused_buffer(default):
    sound, buffer = np.stack([speech()[::-1], speech()], 1), np.zeros((1600, 2), np.float32)
    with default.stream(RATE, channel=2, prior=0.1) as stream:
        for chunk in sound.reshape(-1, *buffer.shape):
            buffer[:] = chunk
            stream.feed(buffer)
    record = stream.finish()
    assert unnamed(record) == unnamed(default.detect((sound, RATE), channel=2, prior=0.1))
    assert (record.score, record.channel) == (default.detect(HUMAN).score, 2)


def test_a_misused_stream_says_why_and_none_has_a_thread(model):
    with pytest.raises(AudioError, match="5 Hz"):
        model.stream(5)
    with pytest.raises(AudioError, match="expected numbers"), model.stream(RATE) as stream:
        stream.feed(b"bytes")
    with pytest.raises(UsageError, match="ended"):
        stream.feed(np.zeros(9))
    assert model.stream(RATE).finish().verdict == "no_speech"
    before = set(threading.enumerate())
    model.stream(RATE).feed(np.zeros(RATE))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("members", "early"),
    [
        ([("float32", "speech")], True),
        ([("float32", "sliding"), ("bfloat16", "sliding")], True),
        ([("float32", "centre")], False),
        ([("float32", "start"), ("float32", "speech")], False),
    ],
)
def test_any_model_follows_a_pipe_or_a_stream(tmp_path, tiny_encoder, wav, members, early):
    model = earwitness.load(tiny_model(tmp_path, tiny_encoder("dasheng"), *members))
    expected, seen, first, in_time = model.detect(wav), [], threading.Event(), []

    def hold():
        in_time.append(early and first.wait(PATIENCE_SECONDS))

    with pipe_of(wav.read_bytes(), hold) as pipe:
        record = model.detect(pipe, on_window=lambda window: (seen.append(window), first.set()))
    assert unnamed(record) == unnamed(expected) and tuple(seen) == expected.windows
    assert in_time == [early]
    with model.stream(RATE) as stream:
        assert stream.feed(speech(wav)[:9]) == []
        assert bool(stream.feed(speech(wav)[9:])) == early
    assert unnamed(stream.finish()) == unnamed(expected)


def test_a_failing_callback_ends_the_reading(model, wav):
    def closed(_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        model.detect(wav, on_window=closed)


def test_stdout_has_one_record_unless_live_is_asked_for(piped, model, wav):
    expected, run = model.detect(wav), piped(wav.read_bytes(), "--format", "jsonl")
    assert run.status == 0 and unnamed(json.loads(run.out)) == unnamed(expected)
    shown = [list(map(float, line.split()[2::2])) for line in run.err.splitlines()]
    np.testing.assert_allclose(
        shown, [(w.start, w.end, w.score) for w in expected.windows], atol=0.006
    )

    live = piped(wav.read_bytes(), HUMAN, "--live")
    lines, count = list(map(json.loads, live.out.splitlines())), len(expected.windows)
    about = {"event": "window", "path": "-", "channel": None}
    for line, window in zip(lines[:count], expected.windows, strict=True):
        assert line.items() >= (about | vars(window)).items() and "verdict" in line
    assert lines[count] == json.loads(run.out) and not live.err
    assert [line.get("event") for line in lines[-2:]] == ["window", None]
    assert piped(b"", "--live", "--format", "csv").status == 2


def test_what_cannot_be_followed_still_gets_its_record(piped, model, tmp_path):
    path = write(tmp_path / "a.m4a", [speech()[:50_000], speech(SYNTHETIC)[:50_000]], "aac")
    expected = [unnamed(model.detect(path, channel=n)) for n in (1, 2)]
    for channel, records in ("each", expected), (2, expected[1:]):
        lines = piped(path.read_bytes(), "--channel", channel).out.splitlines()
        assert [unnamed(json.loads(line)) for line in lines] == records
    run = piped(b"not audio")
    assert run.status == 1 and json.loads(run.out)["verdict"] == "error"


@pytest.mark.parametrize("ending", ["close", "ctrl-c"])
def test_a_window_is_printed_while_the_writer_holds_the_pipe_open(folder, model, wav, ending):
    data, expected = bytearray(wav.read_bytes()), model.detect(wav)
    data[4:8] = data[data.index(b"data") + 4 : data.index(b"data") + 8] = b"\xff" * 4
    command = [sys.executable, "-m", "earwitness", "detect", "-", "--model", folder]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            process.stdin.write(data)
            process.stdin.flush()
            assert float(process.stderr.readline().split()[2]) == expected.windows[0].start
            process.stdin.close() if ending == "close" else process.send_signal(signal.SIGINT)
            record, status = json.loads(process.stdout.read()), process.wait()
        finally:
            watchdog.cancel()
        assert all(line.startswith(b"window") for line in process.stderr)
    if ending == "close":
        assert status == 0 and unnamed(record) == unnamed(expected)
    else:
        assert status == 130 and record["truncated"] and len(record["windows"]) > 1
